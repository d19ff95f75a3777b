from surefoot.experiments import exploration, models


def test_directed_methods_solve_a_chain_that_undirected_search_does_not():
    data = exploration.compute(sizes=(16,), max_steps=30_000)
    assert data.steps["undirected"] == [None]
    assert None not in data.steps["E³"] + data.steps["counters"]
    assert "undirected none" in exploration.finding(data)
    assert exploration.draw(data).axes


def test_learning_and_certifying_are_counted_apart():
    data = models.compute({"FrozenLake-v1": 0.1}, max_steps=20_000, episodes=20)
    (cost,) = data["FrozenLake-v1"]["model"]
    assert 0 < cost.learning < cost.learning + cost.certifying <= 21_000
    assert f"{cost.learning:,}" in models.finding(data)
    assert models.draw(data).axes
