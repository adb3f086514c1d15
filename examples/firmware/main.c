/* Classifies its samples in turn, for ever, and prints each result in hexadecimal. */
#include <string.h>

#include "board.h"
#include "bugs.h"
#include "interpreter.h"

/* From data.S. */
extern const uint8_t model_data[], samples[], samples_end[];

static uint8_t tensor_arena[ARENA_BYTES] __attribute__((aligned(16)));
static graph interpreter;
static context kernel_context = {&interpreter};

static void print(const char *text) {
    while (*text) {
        board_print(*text++);
    }
}

static void print_hex(const uint8_t *bytes, int count) {
    for (int i = 0; i < 2 * count; i++) {
        board_print("0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4]);
    }
}

static const tensor *first_of(int list) {
    const vector *indices = vector_field(main_subgraph(&interpreter), list);
    return &interpreter.allocations->tensors[indices->data[0]];
}

int main(void) {
    print("boot\n");
    interpreter.context = &kernel_context;
    if (allocate_tensors(&interpreter, model_data, tensor_arena, sizeof tensor_arena) != 0) {
        print("the model is too large, or has an operator that has no kernel\n");
        return 1;
    }
    plant_bugs(&interpreter);

    const tensor *input = first_of(SUBGRAPH_INPUTS), *output = first_of(SUBGRAPH_OUTPUTS);
    const size_t sample_bytes = (size_t)element_count(input);
    for (;;) {
        for (uint8_t i = 0; samples + i * sample_bytes < samples_end; i++) {
            memcpy(input->data, samples + i * sample_bytes, sample_bytes);
            if (InvokeSubgraph(&interpreter, 0) == 0) {
                print_hex(&i, 1);
                print(" ");
                print_hex(output->data, element_count(output));
                print("\n");
            }
            board_pause();
        }
    }
}
