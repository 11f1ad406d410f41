"""Repair a finished clip: cut what is frozen, lock the camera, change the speed."""
