# The archive of results. Each call adds a folder of its own, so no call changes the files of an earlier one.
#
#   summary.txt                     every attempt at every step
#   call-NNN/machine.log            what the call found on the machine, and what it set up
#   call-NNN/STEP/status            the status, the seconds and the detail, separated by tabs
#   call-NNN/STEP/log               and report.json, failures/ and golden/, where the step made them

results="$scratch/qualification"
# A device on which everything fails would otherwise fill the archive with tensors.
most_failure_bytes=$((256 << 10))

# Unpacks the archive $1 into `results`.
unpack_archive() {
    rm -rf "$results"
    tar --extract --no-same-owner --file "$1" --directory "$scratch" qualification ||
        die "$1 is not an archive of this script, or is damaged. It was left as it is"
}

# Replaces the archive $1 in one move, so that a call that is killed leaves a readable one.
pack_archive() {
    summarise >"$results/summary.txt"
    tar --create --gzip --file "$1.part" --directory "$scratch" qualification
    mv "$1.part" "$1"
}

# Records for the step in the folder $1 its status $2, its seconds $3 and the detail $4.
record() { printf '%s\t%s\t%s\n' "${@:2}" >"$1/status"; }

# Prints the records of a step, oldest first, each after the name of its call.
attempts() {
    local call
    for call in "$results"/call-*; do
        if [[ -f "$call/$1/status" ]]; then printf '%s\t%s\n' "${call##*/}" "$(<"$call/$1/status")"; fi
    done
}

summarise() {
    local step records call status seconds detail waiting=()
    [[ "$mode" == gpu ]] || echo "Software devices stood in for the GPU. These results say nothing about a GPU."
    for step in $(all_steps); do
        records="$(attempts "$step")"
        [[ -n "$records" ]] || { waiting+=("$step") && continue; }
        while IFS=$'\t' read -r call status seconds detail; do
            printf '%-20s %-8s %4s s  %s  %s\n' "$step" "$status" "$seconds" "$call" "$detail"
        done <<<"$records"
    done
    ((${#waiting[@]} == 0)) || echo "not started: ${waiting[*]}"
}

# Keeps the smallest saved tensors of the step in the folder $1, and says in its log how many were dropped.
trim_failures() {
    local size file total=0 dropped=0
    [[ -d "$1/failures" ]] || return 0
    while read -r size file; do
        total=$((total + size))
        if ((total > most_failure_bytes)); then rm "$file" && dropped=$((dropped + 1)); fi
    done < <(find "$1/failures" -type f -printf '%s %p\n' | sort --numeric-sort)
    find "$1/failures" -type d -empty -delete
    ((dropped == 0)) || echo "$dropped files of saved tensors were too large to keep: replay their cases" >>"$1/log"
}
