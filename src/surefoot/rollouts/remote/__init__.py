"""Episodes played in other processes. Nothing here is imported until a job may leave this one."""
