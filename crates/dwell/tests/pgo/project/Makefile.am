lib_LTLIBRARIES = libpart.la
libpart_la_SOURCES = library.c
bin_PROGRAMS = app
app_SOURCES = app.c
app_CPPFLAGS = -DOWN_FLAG
app_LDADD = libpart.la -lpthread
