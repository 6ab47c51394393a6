# Carries golden entries from a step into the archive, and from archives into golden/.
# A golden file has a section [reference] and a section [metrics], with a line for each entry, sorted by its key.

# Keeps in the step's folder $1 only the entries that blessing wrote, and lists in goldens.diff those it replaced.
keep_blessed_entries() {
    local file old
    while read -r file; do
        old="$root/golden/$file"
        [[ -f "$old" ]] || old=/dev/null
        if cmp --quiet "$old" "$scratch/golden/$file"; then continue; fi
        mkdir -p "$(dirname "$1/golden/$file")"
        awk -v replaced="$1/goldens.diff" -v file="$file" -F '"' '
            { sub(/\r$/, "") }
            FILENAME == ARGV[1] { if (/^"/) before[$2] = $0; next }
            /^"/ && ($2 in before) {
                if (before[$2] == $0) next
                printf "%s\n-%s\n+%s\n", file, before[$2], $0 >>replaced
            }
            { print }' "$old" "$scratch/golden/$file" >"$1/golden/$file"
    done < <(find "$scratch/golden" -name '*.toml' -printf '%P\n')
}

# Prints the entries of the section $1 in the other files. The first entry with each key wins.
entries() {
    awk -v wanted="[$1]" '{ sub(/\r$/, "") } /^\[/ { section = $0 } section == wanted && /^"/' "${@:2}" |
        LC_ALL=C sort --stable --unique --field-separator '"' --key 2,2
}

# Adds to the golden file $1 the entries of $2 that it lacks, and counts them in `added`.
merge_golden() {
    local section missing key sources=("$1" "$2")
    [[ -z "$replaces" ]] || sources=("$2" "$1")
    mkdir -p "$(dirname "$1")"
    touch "$1"
    {
        sed '/^$/,$d' "$2"
        for section in reference metrics; do
            printf '\n[%s]\n' "$section"
            entries "$section" "${sources[@]}"
        done
    } >"$scratch/merged"
    added=$((added + $(wc --lines < <(grep '^"' "$scratch/merged")) - $(wc --lines < <(grep '^"' "$1"))))
    missing="$(grep --fixed-strings --line-regexp --invert-match --file "$scratch/merged" "$2" || true)"
    [[ -z "$missing" ]] || cut --delimiter '"' --fields 2 <<<"$missing" | while read -r key; do
        echo "${1#"$root/"}: kept the entry for \`$key\`, which differs in the archive: --replace takes it"
    done
    cp "$scratch/merged" "$1"
}

import_goldens() {
    local archive file added=0 replaces=""
    if [[ "${1:-}" == --replace ]]; then replaces=yes && shift; fi
    (($#)) || usage "name an archive"
    for archive in "$@"; do
        unpack_archive "$archive"
        while read -r file; do
            merge_golden "$root/golden/${file#*/*/golden/}" "$results/$file"
        done < <(cd "$results" && find call-* -type f -regex '[^/]*/[^/]*/golden/.*\.toml' | sort)
    done
    echo "added $added entries to golden/"
}
