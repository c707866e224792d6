# Builds the stand-in. `make standin` calls this in the folder to fill, in which `real` links to a libtorch, and `source`
# to this folder. So no path here has a space.
#
#     torch/     links to the real libtorch's CPU parts, and the stand-ins for its CUDA library, NCCL, the driver and MPI
#     nvidia     where the real CPU library looks for CUDA's runtime

VPATH := source
COMPILE := $(CXX) -std=c++17 -O1 -Wall -Wextra -fPIC
HEADERS := standin.h settings.h peers.h source/../src/torch/graph.h
# operators.o comes last, since it registers kernels for whatever the others have not.
OBJECTS := counts.o device.o memory.o graphs.o attention.o lstm.o nccl.o operators.o
CUDA_HEADERS := $(addprefix c10/cuda/,CUDACachingAllocator.h CUDAGraphsC10Utils.h CUDAStream.h)

.DELETE_ON_ERROR:

all: $(addprefix torch/lib/,libtorch_cuda.so libcuda.so.1 libmpi.so)

# It plays the CUDA 13 build, whichever lies below it. The file STANDIN marks the folder.
torch/STANDIN: Makefile
	rm -rf torch && mkdir -p torch/lib
	ln -sfn real/../nvidia nvidia
	ln -s ../real/include torch/include
	for library in real/lib/*; do case $$library in *cuda*|*nccl*) ;; *) ln -s "../../$$library" torch/lib;; esac; done
	ln -s libtorch_cuda.so torch/lib/libnccl.so.2
	echo "2.11.0+cu130" > torch/build-version
	echo "This libtorch only pretends to have a GPU." > $@

$(CUDA_HEADERS):
	mkdir -p $(@D) && touch $@

cuda_operators.inc: torch/STANDIN
	ls real/include/ATen/ops | sed -n 's/\(.*\)_cuda_dispatch\.h$$/"\1",/p' > $@

# Reading libtorch's headers takes most of the time, so that is done once.
libtorch.h.gch: torch/STANDIN
	printf '#include <%s>\n' ATen/core/Tensor.h torch/library.h > libtorch.h
	$(COMPILE) -isystem real/include -x c++-header libtorch.h -o $@

%.o: %.cpp $(HEADERS) $(CUDA_HEADERS) cuda_operators.inc libtorch.h.gch
	$(COMPILE) -I. -isystem real/include -include libtorch.h -c $< -o $@

torch/lib/libtorch_cuda.so: $(OBJECTS)
	$(COMPILE) -shared $^ -Lreal/lib -ltorch_cpu -lc10 -o $@

torch/lib/libcuda.so.1: driver.cpp $(HEADERS) torch/STANDIN
	$(COMPILE) -shared $< -o $@

torch/lib/libmpi.so: mpi.cpp $(HEADERS) torch/STANDIN
	$(COMPILE) -shared $< -o $@
