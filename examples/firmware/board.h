#ifndef BOARD_H
#define BOARD_H

void board_print(char character);

/* Sleeps for a fiftieth of a second. */
void board_pause(void);

void board_reset(void);

#endif
