#ifndef BUGS_H
#define BUGS_H

#include "interpreter.h"

/* Gives the nodes that build.py was asked to spoil a kernel with a bug. */
void plant_bugs(graph *self);

#endif
