"""What the tuners for microcontrollers share. Layouts: runtime_c/kernels/params/dsp.h."""
