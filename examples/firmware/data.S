/* build.py writes these two files. */
    .section .rodata.model, "a"
    .global model_data, samples, samples_end
    .type model_data, %object
    .balign 16
model_data:
    .incbin "model.tflite"
    .size model_data, . - model_data
samples:
    .incbin "samples.bin"
samples_end:
