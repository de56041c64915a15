# One program for each step of docs/tutorial.md.
CC = gcc
SIDE ?= 5000
PROGRAMS = plain columns rows hoisted threads vectors

all: $(PROGRAMS)

plain: main.c columns.c image.h
	$(CC) -g -DSIDE=$(SIDE) -o $@ main.c columns.c

threads vectors: FLAGS = -fopenmp

$(filter-out plain,$(PROGRAMS)): %: main.c %.c image.h
	$(CC) -g -O2 $(FLAGS) -DSIDE=$(SIDE) -o $@ main.c $@.c

clean:
	rm -f $(PROGRAMS)

.PHONY: all clean
