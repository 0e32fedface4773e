"""The fused form of each feature. `accel.backends.kernels` has the rules that they follow."""
