/* Both variants of the CRC against zlib's values. */
#include "check.h"
#include "nodestep/session.h"

typedef uint32_t (*crc_function)(uint32_t crc, const void *data, size_t bytes);
static const crc_function small_crc32 = ns_crc32;

/* The core is linked with the small variant, so the fast one is built here under another name. */
#define NS_FAST_CRC
#define ns_crc32 fast_crc32
#include "../../runtime_c/core/crc32.c"

static void known_vectors(crc_function crc) {
    const char fox[] = "The quick brown fox jumps over the lazy dog";
    uint8_t every_byte[256];
    for (size_t i = 0; i < sizeof every_byte; i++) {
        every_byte[i] = (uint8_t)i;
    }
    CHECK_EQ(crc(0, "", 0), 0);
    CHECK_EQ(crc(0, "123456789", 9), 0xCBF43926);
    CHECK_EQ(crc(0, fox, sizeof fox - 1), 0x414FA339);
    for (size_t cut = 0; cut <= sizeof every_byte; cut++) {
        CHECK_EQ(crc(crc(0, every_byte, cut), every_byte + cut, sizeof every_byte - cut),
                 0x29058C73);
    }
}

int main(void) {
    known_vectors(small_crc32);
    known_vectors(fast_crc32);
    return 0;
}
