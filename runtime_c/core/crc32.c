#include "nodestep/session.h"

#define POLYNOMIAL 0xEDB88320u

#ifdef NS_FAST_CRC

/* Eight bytes a step, for hosts, where models are large and 8 KiB of tables is affordable. */
static uint32_t tables[8][256];

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int slice = 0; slice < 8; slice++) {
            for (int bit = 0; bit < 8; bit++) {
                crc = (crc >> 1) ^ ((crc & 1) ? POLYNOMIAL : 0);
            }
            tables[slice][byte] = crc;
        }
    }
}

uint32_t ns_crc32(uint32_t crc, const void *data, size_t bytes) {
    const uint8_t *next = data;
    if (tables[7][255] == 0) {
        fill_tables();
    }
    crc = ~crc;
    for (; bytes >= 8; bytes -= 8, next += 8) {
        crc = tables[7][next[0] ^ (crc & 0xFF)] ^ tables[6][next[1] ^ ((crc >> 8) & 0xFF)] ^
              tables[5][next[2] ^ ((crc >> 16) & 0xFF)] ^ tables[4][next[3] ^ (crc >> 24)] ^
              tables[3][next[4]] ^ tables[2][next[5]] ^ tables[1][next[6]] ^ tables[0][next[7]];
    }
    while (bytes--) {
        crc = (crc >> 8) ^ tables[0][(crc ^ *next++) & 0xFF];
    }
    return ~crc;
}

#else

/* Four bits a step, from 64 bytes of flash. */
#define SHIFT(crc) (((crc) >> 1) ^ (((crc) & 1u) ? POLYNOMIAL : 0u))
#define NIBBLE(value) SHIFT(SHIFT(SHIFT(SHIFT(value))))

static const uint32_t table[16] = {
    NIBBLE(0u),  NIBBLE(1u),  NIBBLE(2u),  NIBBLE(3u),  NIBBLE(4u),  NIBBLE(5u),
    NIBBLE(6u),  NIBBLE(7u),  NIBBLE(8u),  NIBBLE(9u),  NIBBLE(10u), NIBBLE(11u),
    NIBBLE(12u), NIBBLE(13u), NIBBLE(14u), NIBBLE(15u),
};

uint32_t ns_crc32(uint32_t crc, const void *data, size_t bytes) {
    const uint8_t *next = data;
    crc = ~crc;
    while (bytes--) {
        crc ^= *next++;
        crc = (crc >> 4) ^ table[crc & 15];
        crc = (crc >> 4) ^ table[crc & 15];
    }
    return ~crc;
}

#endif
