# Prepares a bare machine: unpacks the bundle, and points the loaders at the drivers and at NVRTC.
# Nothing is installed. Every change is a variable, or a file in the scratch folder.

# Where container runtimes mount NVIDIA's driver, often without telling the loaders.
nvidia_mount="${NVIDIA_MOUNT:-/usr/local/nvidia}"

# Asks the dynamic loader where it would find a library, and all that the library links.
trace_library() { env LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD="$1" /bin/true 2>/dev/null; }

has_library() { [[ "$(trace_library "$1")" == *"$1 => /"* ]]; }

append_library_path() { export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$1"; }

joined() { (IFS=: && echo "$*"); }

# Only the libraries that the machine lacks are used, since its own were built for its driver and its glibc.
unpack_bundle() {
    local library
    mkdir "$scratch/bundle" "$scratch/lib"
    tar --extract --no-same-owner --file "$bundle" --directory "$scratch/bundle"
    cat "$scratch/bundle/origin"
    export PATH="$scratch/bundle/bin:$PATH"
    if [[ -d "$nvidia_mount/lib64" ]]; then append_library_path "$nvidia_mount/lib64"; fi
    for library in "$scratch"/bundle/lib/*; do
        if ! has_library "${library##*/}"; then
            ln --symbolic "$library" "$scratch/lib"
            echo "unpacked ${library##*/}, which this machine lacks"
        fi
    done
    append_library_path "$scratch/lib"
}

# Prints a loader's manifests from each folder named $1, joined by colons. If the machine has NVIDIA's library $2 and
# no manifest for it, one is written, with the further fields $3.
manifests() {
    local file found=()
    for file in {"$nvidia_mount"{/share,/etc,},/etc,/usr/local/share,/usr/share}/"$1"/*.json; do
        if [[ -f "$file" ]]; then found+=("$file"); fi
    done
    if has_library "$2" && ! grep --quiet 'lib[A-Z]*_nvidia' /dev/null "${found[@]}"; then
        echo "{\"file_format_version\": \"1.0.0\", \"ICD\": {\"library_path\": \"$2\"${3:-}}}" >"$scratch/$2.json"
        echo "wrote a manifest for $2, which had none" >&2
        found=("$scratch/$2.json" "${found[@]}")
    fi
    joined "${found[@]}"
}

# Exports the variable $1 as what the rest of the command prints, unless the user has set it or nothing is printed.
export_found() {
    local value="${!1:-}"
    [[ -n "$value" ]] || value="$("${@:2}")"
    [[ -z "$value" ]] || export "$1=$value"
    echo "$1=$value"
}

# Prints a folder of OpenCL vendors with NVIDIA's among them, if the machine has its library but does not list it.
opencl_vendors() {
    if has_library libnvidia-opencl.so.1 && ! grep --quiet --no-messages nvidia /etc/OpenCL/vendors/*; then
        mkdir "$scratch/vendors"
        [[ ! -d /etc/OpenCL/vendors ]] || cp --recursive --dereference /etc/OpenCL/vendors/. "$scratch/vendors"
        echo libnvidia-opencl.so.1 >"$scratch/vendors/nvidia.icd"
        echo "$scratch/vendors/"
    fi
}

has_nvrtc() { [[ -n "$(find "$1"/lib{,64}/ -maxdepth 1 -name 'libnvrtc.so*' 2>/dev/null)" ]]; }

# Prints the folders with NVRTC and its headers. A toolkit comes first, since wheels often lack some of the headers.
cuda_folders() {
    local toolkit="${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}" python wheels
    if has_nvrtc "$toolkit"; then echo "$toolkit" && return; fi
    for python in "${KERNSPEC_PYTHON:-python3}" python3; do
        while read -r wheels; do
            # CUDA 13's wheels share one folder, and each of CUDA 12's has its own.
            if has_nvrtc "$wheels/cu13"; then
                joined "$wheels/cu13" "$toolkit" && return
            elif has_nvrtc "$wheels/cuda_nvrtc"; then
                joined "$wheels"/cuda_{nvrtc,runtime,cccl,nvcc} "$toolkit" && return
            fi
        done < <(timeout 20 "$python" -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null)
    done
}

# Prints what it finds and does, for the call's machine.log.
prepare_machine() {
    # Each of these would change what a step tests, while its name stayed the same.
    unset KERNSPEC_{BACKEND,SEED,DEPTH,CASE,SHARD,SANITIZE,NO_SANITIZE,HUGE,BLESS,GOLDEN,REQUIRE_GOLDEN,REPORT,JUNIT,RUNNER} \
        TRITON_INTERPRET
    echo "$(date --utc +%FT%TZ), $(uname -srm), $(getconf GNU_LIBC_VERSION), $(nproc) cores"
    unpack_bundle
    export_found VK_DRIVER_FILES manifests vulkan/icd.d libGLX_nvidia.so.0 ', "api_version": "1.3.0"'
    # Vulkan loaders before 1.3.207 know the variable only by this name.
    export_found VK_ICD_FILENAMES echo "${VK_DRIVER_FILES:-}"
    export_found __EGL_VENDOR_LIBRARY_FILENAMES manifests glvnd/egl_vendor.d libEGL_nvidia.so.0
    export_found OCL_ICD_VENDORS opencl_vendors
    export_found KERNSPEC_CUDA cuda_folders
    echo "LD_LIBRARY_PATH=$LD_LIBRARY_PATH"
    timeout 20 nvidia-smi --format=csv \
        --query-gpu=name,driver_version,compute_mode,memory.used,memory.total || echo "nvidia-smi failed"
}
