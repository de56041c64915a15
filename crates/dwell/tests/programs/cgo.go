package main

// void in_c(void) { for (volatile int round = 0; round < 5000000; round++); }
import "C"

func init() { loop = func() { C.in_c() } }
