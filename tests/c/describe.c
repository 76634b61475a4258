/* Prints what a library says about itself. */
#include <stdio.h>

#include "cnn.h"

int main(void) { return puts(cnn_signature()) < 0; }
