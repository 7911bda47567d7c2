rockspec_format = "3.0"
package = "nadir"
version = "dev-1"
-- For `luarocks make` in a checkout. `make rockspec URL=...` writes a copy that installs from a git URL.
source = { url = "." }
description = {
    summary = "Optimisation and statistical inference for models written in Lua",
    license = "GPL-3.0-or-later",
}
supported_platforms = { "linux" }
dependencies = { "lua ~> 5.4" }
external_dependencies = {
    GSL = { header = "gsl/gsl_version.h", library = "gsl" },
    OPENBLAS = { library = "openblas" },
    LAPACKE = { header = "lapacke.h", library = "lapacke" },
    SUITESPARSE = { header = "suitesparse/cholmod.h", library = "cholmod" },
    CERF = { header = "cerf.h", library = "cerf" },
    CSV = { header = "csv.h", library = "csv" },
    READLINE = { header = "readline/readline.h", library = "readline" },
}
build = {
    type = "make",
    build_pass = false,
    install_variables = {
        PREFIX = "$(PREFIX)",
        BINDIR = "$(BINDIR)",
        LUA_LIBDIR = "$(LIBDIR)",
        LUA_SHAREDIR = "$(LUADIR)",
    },
}
