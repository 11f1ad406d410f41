"""MotionStoneSampler: correcting the predicted clip while it is sampled."""
