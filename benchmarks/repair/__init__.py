"""The repair on real clips with known faults, judged without the meter."""
