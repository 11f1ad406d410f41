"""MotionStoneSampler: steering a clip's motion by correcting its denoised prediction."""
