"""Gymnasium's CartPole-v1, Acrobot-v1 and MountainCar-v0 as compiled simulators, written as a user would write them.

The equations and constants are Gymnasium's. Nothing is cached, and there is no heuristic, shaping or `sample_state`.

    surefoot improve benchmarks/compiled_control.py:mountain_car
"""

from math import cos, pi, sin

import numba

import surefoot


def start_cart_pole(state, noise):
    for index in range(4):
        state[index] = -0.05 + 0.1 * noise.random()


def step_cart_pole(state, action, noise):
    position, velocity, angle, spin = state[0], state[1], state[2], state[3]
    total_mass, pole_mass, half_length, gravity, tick = 1.1, 0.1, 0.5, 9.8, 0.02
    sine, cosine, force = sin(angle), cos(angle), 20.0 * action - 10.0
    push = (force + pole_mass * half_length * spin * spin * sine) / total_mass
    turning = (gravity * sine - cosine * push) / (half_length * (4 / 3 - pole_mass * cosine * cosine / total_mass))
    state[0] = position + tick * velocity
    state[1] = velocity + tick * (push - pole_mass * half_length * turning * cosine / total_mass)
    state[2] = angle + tick * spin
    state[3] = spin + tick * turning
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 12 * pi / 180


def cart_pole():
    return surefoot.CompiledSimulator(
        start=start_cart_pole,
        step=step_cart_pole,
        state_size=4,
        actions=2,
        objective=surefoot.Objective.total(500),
        name="CartPole",
    )


def start_acrobot(state, noise):
    for index in range(4):
        state[index] = -0.1 + 0.2 * noise.random()


@numba.njit
def accelerations(upper, lower, upper_spin, lower_spin, torque):
    """Of the two joints, for uniform links with a length, mass and moment of inertia of 1."""
    sine, cosine = sin(lower), cos(lower)
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    lower_load = 4.9 * sin(upper + lower)
    upper_load = 14.7 * sin(upper) + lower_load - sine * lower_spin * (0.5 * lower_spin + upper_spin)
    drive = torque + coupling / inertia * upper_load - 0.5 * upper_spin * upper_spin * sine - lower_load
    second = drive / (1.25 - coupling * coupling / inertia)
    return -(coupling * second + upper_load) / inertia, second


def step_acrobot(state, action, noise):
    """One fourth-order Runge-Kutta step of 0.2 s. At each stage u and v are the spins, and p and q their rates."""
    upper, lower, u1, v1, torque = state[0], state[1], state[2], state[3], action - 1.0
    p1, q1 = accelerations(upper, lower, u1, v1, torque)
    u2, v2 = u1 + 0.1 * p1, v1 + 0.1 * q1
    p2, q2 = accelerations(upper + 0.1 * u1, lower + 0.1 * v1, u2, v2, torque)
    u3, v3 = u1 + 0.1 * p2, v1 + 0.1 * q2
    p3, q3 = accelerations(upper + 0.1 * u2, lower + 0.1 * v2, u3, v3, torque)
    u4, v4 = u1 + 0.2 * p3, v1 + 0.2 * q3
    p4, q4 = accelerations(upper + 0.2 * u3, lower + 0.2 * v3, u4, v4, torque)
    state[0] = (upper + (u1 + 2 * u2 + 2 * u3 + u4) / 30 + pi) % (2 * pi) - pi
    state[1] = (lower + (v1 + 2 * v2 + 2 * v3 + v4) / 30 + pi) % (2 * pi) - pi
    state[2] = min(max(u1 + (p1 + 2 * p2 + 2 * p3 + p4) / 30, -4 * pi), 4 * pi)
    state[3] = min(max(v1 + (q1 + 2 * q2 + 2 * q3 + q4) / 30, -9 * pi), 9 * pi)
    ended = -cos(state[0]) - cos(state[0] + state[1]) > 1.0
    return (0.0 if ended else -1.0), ended


def observe_acrobot(state, observation):
    observation[0], observation[1] = cos(state[0]), sin(state[0])
    observation[2], observation[3] = cos(state[1]), sin(state[1])
    observation[4], observation[5] = state[2], state[3]


def acrobot():
    return surefoot.CompiledSimulator(
        start=start_acrobot,
        step=step_acrobot,
        observe=observe_acrobot,
        state_size=4,
        observation_size=6,
        actions=3,
        objective=surefoot.Objective.total(500),
        name="Acrobot",
    )


def start_mountain_car(state, noise):
    state[0] = -0.6 + 0.2 * noise.random()


def step_mountain_car(state, action, noise):
    velocity = min(max(state[1] + 0.001 * (action - 1) - 0.0025 * cos(3 * state[0]), -0.07), 0.07)
    position = min(max(state[0] + velocity, -1.2), 0.6)
    if position == -1.2 and velocity < 0:
        velocity = 0.0
    state[0], state[1] = position, velocity
    return -1.0, position >= 0.5 and velocity >= 0


def mountain_car():
    return surefoot.CompiledSimulator(
        start=start_mountain_car,
        step=step_mountain_car,
        state_size=2,
        actions=3,
        objective=surefoot.Objective.total(200),
        name="MountainCar",
    )


SIMULATORS = {"CartPole-v1": cart_pole, "Acrobot-v1": acrobot, "MountainCar-v0": mountain_car}
