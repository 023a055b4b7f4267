from hypothesis import HealthCheck, settings

# Seeded, and patient with the first call of a compiled function.
settings.register_profile(
    "tutee",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("tutee")
