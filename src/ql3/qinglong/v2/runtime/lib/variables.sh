# Gives `task` the Task's Variables, however large.
#
# Linux refuses to start a program with a very large value in its environment. Those stay in this
# shell, and reach Python and Node through a pipe.

ql3_largest_exported=32768
ql3_linux_limit=131072 # For the bytes of NAME=value and its NUL.
ql3_longest_name=128
declare -A ql3_variables=()
declare -A ql3_large=() # Its keys are the names that are held back.

# Sets the variable $1 to $2, and exports it unless it is too large.
ql3_set() {
    if ((${#2} <= ql3_largest_exported)); then
        builtin export "$1"
    else
        builtin export -n "$1"
        ql3_large[$1]=
    fi
    printf -v "$1" %s "$2"
}

# Fills ql3_variables with the Task's Variables, from the supervisor's file and the environment.
ql3_read_variables() {
    local ql3_name ql3_pair
    if [[ -r /dev/fd/${QL3_LARGE_FD:-none} ]]; then
        while IFS= read -r -d '' ql3_pair; do
            # Bash takes very long to match a pattern against the whole of a large value.
            ql3_name=${ql3_pair:0:ql3_longest_name+1}
            ql3_name=${ql3_name%%=*}
            ql3_variables[$ql3_name]=${ql3_pair:${#ql3_name}+1}
        done <"/dev/fd/$QL3_LARGE_FD"
    fi
    for ql3_name in $QL3_VARIABLES; do
        if [[ -v $ql3_name ]]; then
            ql3_variables[$ql3_name]=${!ql3_name}
        fi
    done
}

# Lets the Variables win over config.sh.
ql3_apply_variables() {
    local ql3_name
    for ql3_name in "${!ql3_variables[@]}"; do
        ql3_set "$ql3_name" "${ql3_variables[$ql3_name]}"
    done
    ql3_variables=()
}

# Exports the held values that have become small, and forgets those that were unset.
ql3_review_held_values() {
    local ql3_name ql3_names=("${!ql3_large[@]}")
    ql3_large=()
    for ql3_name in "${ql3_names[@]}"; do
        if [[ -v $ql3_name ]]; then
            ql3_set "$ql3_name" "${!ql3_name}"
        fi
    done
}

# Holds back the large values that the user's code has exported.
ql3_hold_large_exports() {
    local ql3_name ql3_value ql3_exports
    ql3_exports=$(builtin export -p)
    if ((${#ql3_exports} <= ql3_largest_exported)); then
        return # This is much quicker than a look at each.
    fi
    for ql3_name in $(compgen -e); do
        ql3_value=${!ql3_name}
        if ((${#ql3_value} > ql3_largest_exported)); then
            ql3_set "$ql3_name" "$ql3_value"
        fi
    done
}

# Stands in for `export` in the hooks, which could start no program after exporting too much.
ql3_export() {
    builtin export "$@" || return
    local ql3_word ql3_name ql3_value LC_ALL=C
    for ql3_word; do
        ql3_name=${ql3_word:0:ql3_longest_name+1}
        ql3_name=${ql3_name%%[+=]*}
        if [[ $ql3_name == -* ]]; then
            break
        fi
        ql3_value=${!ql3_name-}
        if ((${#ql3_name} + ${#ql3_value} + 2 > ql3_linux_limit)); then
            ql3_set "$ql3_name" "$ql3_value"
        fi
    done
}

ql3_print_large_values() {
    local ql3_name
    for ql3_name in "${!ql3_large[@]}"; do
        printf '%s=%s\0' "$ql3_name" "${!ql3_name}"
    done
}

# Opens the pipe from which Python or Node reads the held values.
ql3_offer_large_values() {
    ql3_review_held_values
    if ((${#ql3_large[@]})); then
        exec {QL3_VALUES_FD}< <(ql3_print_large_values)
        export QL3_VALUES_FD
    fi
}
