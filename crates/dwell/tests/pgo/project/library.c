static volatile long sink;

void in_library(void) { sink++; }
