AC_INIT([app], [1])
AM_INIT_AUTOMAKE([foreign no-dependencies])
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
