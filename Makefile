VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O3 -g

# Evaluated when used, which is after scripts/setup has installed them.
LUA_PACKAGE = $(shell pkg-config --exists lua5.4 && echo lua5.4 || echo lua)
LUA = $(shell command -v lua5.4 || echo lua)
LUA_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LUA_PACKAGE)))
LUA_LIBS = $(shell pkg-config --libs $(LUA_PACKAGE))

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
# Neither math flag changes a result; both let loops with sqrt or a comparison be vectorised.
COMPILE = -std=c11 -D_GNU_SOURCE -DND_VERSION='"$(VERSION)"' -Isrc $(LUA_CFLAGS) $(CPPFLAGS) $(WARNINGS) \
    -fPIC -fno-plt -fvisibility=hidden -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off -pthread
# OpenBLAS comes before GSL, whose own CBLAS would otherwise take our calls.
LIBS := -llapacke -lopenblas -lgsl -lRmath -lcsv -lm -pthread

CORE_SOURCES := $(filter-out src/host/% src/mpi/%,$(wildcard src/*/*.c))
CORE := $(CORE_SOURCES:src/%.c=$(BUILD)/obj/%.o)
HOST := $(patsubst src/%.c,$(BUILD)/obj/%.o,$(wildcard src/host/*.c)) $(BUILD)/obj/modules.o
MODULES := $(filter-out %.d.lua,$(wildcard lua/nadir/*.lua lua/nadir/*/*.lua)) docs/reference.md

WIDE_KERNELS := $(BUILD)/obj/linalg/kernels_AVX2.o $(BUILD)/obj/linalg/kernels_AVX512.o
ifeq ($(shell uname -m),x86_64)
ARCH ?= x86_64
endif
ifeq ($(ARCH),x86_64)
CORE += $(WIDE_KERNELS)
LIBS += -lmvec
endif

.PHONY: all demo test setup clean
all: $(BUILD)/nadir $(BUILD)/lib/nadir/core.so $(if $(shell command -v mpicc),$(BUILD)/lib/nadir/mpi.so)

$(BUILD)/lib/nadir/mpi.so: src/mpi/mpi.c
	@mkdir -p $(@D)
	@echo mpicc $<
	@mpicc $(COMPILE) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -o $@ $<

$(BUILD)/nadir: $(HOST) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(LUA_LIBS) -lreadline

# Worker threads outlive lua_close, so the module is never unloaded.
$(BUILD)/lib/nadir/core.so: $(CORE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: src/%.c Makefile
	@mkdir -p $(@D)
	@echo cc $<
	@$(CC) $(COMPILE) $(CFLAGS) -MMD -c $< -o $@

AVX2 := -mavx2 -mfma
AVX512 := -mavx512dq -mfma -mprefer-vector-width=512
$(WIDE_KERNELS): $(BUILD)/obj/linalg/kernels_%.o: src/linalg/kernels.c Makefile
	@mkdir -p $(@D)
	@echo cc $< for $*
	@$(CC) $(COMPILE) $(CFLAGS) -DND_$* $($*) -MMD -c $< -o $@

$(BUILD)/obj/modules.o: $(MODULES) scripts/embed.lua src/host/modules.h
	@mkdir -p $(@D)
	@$(LUA) scripts/embed.lua $(MODULES) >$(BUILD)/modules.c
	@$(CC) $(COMPILE) -c $(BUILD)/modules.c -o $@

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/obj/*/*.d)
