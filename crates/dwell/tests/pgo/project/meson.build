project('app', 'c', default_options: ['buildtype=release', 'werror=true'])
part = shared_library('part', 'library.c')
executable('app', 'app.c', c_args: '-DOWN_FLAG', link_args: '-pthread', link_with: part)
