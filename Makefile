VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O3 -g

# Evaluated when used, which is after scripts/setup has installed them.
LUA_PACKAGE = $(shell pkg-config --exists lua5.4 && echo lua5.4 || echo lua)
LUA = $(shell command -v lua5.4 || echo lua)
LUA_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LUA_PACKAGE)))
# Like stock lua5.4, the program holds Lua itself, which is faster than the shared library, and exports it to C modules.
LUA_ARCHIVE = $(wildcard $(shell pkg-config --variable=libdir $(LUA_PACKAGE))/lib$(LUA_PACKAGE).a)
LUA_LIBS = $(if $(LUA_ARCHIVE),-rdynamic $(LUA_ARCHIVE) -lm -ldl,$(shell pkg-config --libs $(LUA_PACKAGE)))

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
# Clang warns of each loop that it was asked to vectorise and could not, such as those that call libm.
WARNINGS += $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),-Wno-pass-failed)
# Neither math flag changes a result; both let loops with sqrt or a comparison be vectorised.
COMPILE = -std=c11 -D_GNU_SOURCE -DND_VERSION='"$(VERSION)"' -Isrc $(LUA_CFLAGS) $(CPPFLAGS) $(WARNINGS) \
    -fPIC -fno-plt -fvisibility=hidden -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off -pthread
# OpenBLAS comes before GSL, whose own CBLAS would otherwise take our calls.
LIBS := -lldl -lamd -lumfpack -lcholmod -llapacke -lopenblas -lgsl -lcerf -lcsv -lm -pthread

CORE_SOURCES := $(filter-out src/host/% src/mpi/%,$(wildcard src/*/*.c))
CORE := $(CORE_SOURCES:src/%.c=$(BUILD)/obj/%.o)
HOST := $(patsubst src/%.c,$(BUILD)/obj/%.o,$(wildcard src/host/*.c)) $(BUILD)/obj/modules.o
MODULES := $(filter-out %.d.lua,$(wildcard lua/nadir/*.lua lua/nadir/*/*.lua lua/nadir/*/*/*.lua)) docs/reference.md

WIDE_KERNELS := $(BUILD)/obj/linalg/kernels_AVX2.o $(BUILD)/obj/linalg/kernels_AVX512.o
ifeq ($(shell uname -m),x86_64)
ARCH ?= x86_64
endif
ifeq ($(ARCH),x86_64)
CORE += $(WIDE_KERNELS)
LIBS += -lmvec
endif

.PHONY: all demo test sanitize lint bench install uninstall deb rockspec clean
all: $(BUILD)/nadir $(BUILD)/lib/nadir/core.so $(BUILD)/libnadir.a $(if $(shell command -v mpicc),$(BUILD)/lib/nadir/mpi.so)

# A second make, which sees the libraries that scripts/setup has just installed.
BUILD_ALL = $(MAKE) --no-print-directory -j$(shell nproc)

demo:
	@scripts/setup
	@$(BUILD_ALL)
	$(BUILD)/nadir scripts/examples/birth_weight.lua

test:
	@scripts/setup
	@$(BUILD_ALL) all $(BUILD)/core_tests
	$(BUILD)/nadir test tests scripts/examples

SANITIZERS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize:
	@$(BUILD_ALL) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZERS)' $(addprefix $(BUILD)/sanitize/,nadir core_tests)
	ls -d tests/test_*.lua scripts/examples | \
	    ASAN_OPTIONS=allocator_may_return_null=1 xargs -P $(shell nproc) -n 8 $(BUILD)/sanitize/nadir test

lint:
	@scripts/lint $(COMPILE)

bench:
	@scripts/setup bench
	@$(BUILD_ALL)
	PATH="$(abspath build/peers/bin):$$PATH" $(BUILD)/nadir scripts/bench/run.lua $(ONLY)

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LUA_LIBDIR ?= $(PREFIX)/lib/lua/5.4
LUA_SHAREDIR ?= $(PREFIX)/share/lua/5.4
OTHER_FILES := share/man/man1/nadir.1 share/nadir/luals/nadir.lua lib/libnadir.a lib/pkgconfig/nadir.pc include/nadir.h

install: all $(addprefix $(BUILD)/files/,$(OTHER_FILES))
	install -D $(BUILD)/nadir "$(DESTDIR)$(BINDIR)/nadir"
	install -D -m 644 -t "$(DESTDIR)$(LUA_LIBDIR)/nadir" $(BUILD)/lib/nadir/*.so
	@for file in $(filter lua/%,$(MODULES)); do install -D -m 644 $$file "$(DESTDIR)$(LUA_SHAREDIR)/$${file#lua/}" || exit; done
	@for file in $(OTHER_FILES); do install -D -m 644 $(BUILD)/files/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/nadir" $(foreach file,$(OTHER_FILES),"$(DESTDIR)$(PREFIX)/$(file)")
	rm -rf "$(DESTDIR)$(LUA_LIBDIR)/nadir" "$(DESTDIR)$(LUA_SHAREDIR)/nadir" "$(DESTDIR)$(PREFIX)/share/nadir"

deb:
	@rm -rf $(BUILD)/deb
	@$(BUILD_ALL) install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/nadir
	@scripts/package/deb $(BUILD)/deb $(VERSION) $(abspath $(BUILD))

URL ?= git+file://$(CURDIR)
rockspec:
	@mkdir -p $(BUILD)
	sed 's|url = "."|url = "$(URL)"|' nadir-dev-1.rockspec >$(BUILD)/nadir-dev-1.rockspec

$(BUILD)/files/share/man/man1/nadir.1: docs/nadir.1
$(BUILD)/files/lib/libnadir.a: $(BUILD)/libnadir.a
$(BUILD)/files/include/nadir.h: src/host/nadir.h
$(addprefix $(BUILD)/files/,share/man/man1/nadir.1 lib/libnadir.a include/nadir.h):
	@install -D -m 644 $^ $@

$(BUILD)/files/share/nadir/luals/nadir.lua: docs/reference.md scripts/package/definitions.lua
	@mkdir -p $(@D)
	@$(LUA) scripts/package/definitions.lua <$< >$@

$(BUILD)/files/lib/pkgconfig/nadir.pc: Makefile
	@mkdir -p $(@D)
	@printf '%s\n' 'prefix=$${pcfiledir}/../..' 'Name: nadir' 'Description: Optimisation and inference for Lua' \
	    'Version: $(VERSION)' 'Requires: $(LUA_PACKAGE)' 'Cflags: -I$${prefix}/include' \
	    'Libs: -L$${prefix}/lib -lnadir $(LIBS)' >$@

$(BUILD)/libnadir.a: $(CORE) $(BUILD)/obj/host/preload.o $(BUILD)/obj/modules.o
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/lib/nadir/mpi.so: src/mpi/mpi.c
	@mkdir -p $(@D)
	@echo mpicc $<
	@mpicc $(COMPILE) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -o $@ $<

$(BUILD)/nadir: $(HOST) $(CORE)
	@echo link $@
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(LUA_LIBS) -lreadline

# Without Lua, which shows that only bind and host need it.
$(BUILD)/core_tests: $(wildcard tests/core/*) $(filter-out $(BUILD)/obj/bind/%,$(CORE))
	@echo link $@
	@$(CC) $(COMPILE) $(CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.h,$^) $(LIBS)

# Worker threads outlive lua_close, so the module is never unloaded. It starts before OpenBLAS; see blas_memory.h.
$(BUILD)/lib/nadir/core.so: $(CORE)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete,-z,initfirst,-init,nd_hide_cores_from_blas -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: src/%.c Makefile
	@mkdir -p $(@D)
	@echo cc $<
	@$(CC) $(COMPILE) $(CFLAGS) -MMD -MP -c $< -o $@

AVX2 := -mavx2 -mfma
AVX512 := -mavx512dq -mfma -mprefer-vector-width=512
$(WIDE_KERNELS): $(BUILD)/obj/linalg/kernels_%.o: src/linalg/kernels.c Makefile
	@mkdir -p $(@D)
	@echo cc $< for $*
	@$(CC) $(COMPILE) $(CFLAGS) -DND_$* $($*) -MMD -MP -c $< -o $@

$(BUILD)/obj/modules.o: $(MODULES) scripts/embed.lua src/host/modules.h
	@mkdir -p $(@D)
	@$(LUA) scripts/embed.lua $(MODULES) >$(BUILD)/modules.c
	@$(CC) $(COMPILE) -c $(BUILD)/modules.c -o $@

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/obj/*/*.d)
