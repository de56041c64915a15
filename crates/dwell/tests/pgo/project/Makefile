# It ignores CFLAGS, hides its library's symbols, and treats warnings as errors.
FLAGS = -O2 -Wall -Werror -pthread -DOWN_FLAG $(MORE)

app: app.o libpart.so
	$(CC) $(FLAGS) app.o -L. -lpart -Wl,-rpath,$(CURDIR) -o $@

libpart.so: library.o
	echo '{ global: in_library; local: *; };' | $(CC) $(FLAGS) -shared $< -Wl,--version-script=/dev/stdin -o $@

%.o: %.c
	$(CC) $(FLAGS) -fPIC -c $<
