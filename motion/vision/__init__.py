"""Computer vision that the meter, the repair, the estimator and the steering share."""
