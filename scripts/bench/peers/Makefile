# The peers in C++, which take minutes to compile and so are kept. Usage: make -C FOLDER -f THIS_FILE PEER
VPATH := $(dir $(MAKEFILE_LIST))

# Without -march=native, which would change how Eigen aligns what it shares with the library.
ceres: ceres.cc peer.h
	$(CXX) -std=c++17 -O2 -DNDEBUG $(shell pkg-config --cflags eigen3) $< -o $@ -lceres -lglog

# TMB compiles beside its source.
tmb_models.so: tmb.cpp
	cp $< tmb_models.cpp
	Rscript -e 'TMB::compile("tmb_models.cpp", "-O2", framework = "TMBad", safebounds = FALSE, libtmb = FALSE)'

rates.so: rates.c
	$(CC) -O2 -fPIC -shared $< -o $@
