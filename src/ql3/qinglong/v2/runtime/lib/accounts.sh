# The modes desi and conc of `task`, which split a variable into accounts at each `&`.

# Sets ql3_numbers from ql3_selection, which has words like 2, 1-3, 3-1 and 3-max.
ql3_select_accounts() {
    local count=${#ql3_accounts[@]}
    local word first last step number
    ql3_numbers=()
    for word in $ql3_selection; do
        word=${word//max/$count}
        if [[ ! $word =~ ^([0-9]{1,6})([-~_]([0-9]{1,6}))?$ ]]; then
            ql3_warn "$word selects no account"
            return 2
        fi
        first=$((10#${BASH_REMATCH[1]}))
        last=$((10#${BASH_REMATCH[3]:-$first}))
        step=$((first <= last ? 1 : -1))
        for ((number = first; number != last + step; number += step)); do
            if ((1 <= number && number <= count)); then
                ql3_numbers+=("$number")
            fi
        done
    done
}

# Becomes the script, with only the accounts whose numbers follow $1. It sees $1 as numParam.
ql3_start_with_accounts() {
    local ql3_number ql3_chosen=()
    for ql3_number in "${@:2}"; do
        ql3_chosen+=("${ql3_accounts[ql3_number - 1]}")
    done
    local IFS='&'
    ql3_set "$ql3_variable" "${ql3_chosen[*]}"
    IFS=$' \t\n'
    export envParam=$ql3_variable numParam=$1
    ql3_start "${ql3_command[@]}"
}

# Runs one process for each account. Their outputs follow each other, and the last failure counts.
ql3_run_each_account() {
    local ql3_scratch ql3_number ql3_writer ql3_reader ql3_index
    local ql3_pids=() ql3_readers=() ql3_code=0
    ql3_scratch=$(command mktemp -d) || return
    for ql3_number in "${ql3_numbers[@]}"; do
        # The file has no name by the time that it is written, so nothing unmasked stays behind.
        exec {ql3_writer}>>"$ql3_scratch/out" {ql3_reader}<"$ql3_scratch/out"
        command rm "$ql3_scratch/out"
        ql3_start_with_accounts "$ql3_number" "$ql3_number" >&"$ql3_writer" 2>&1 &
        ql3_pids+=("$!")
        ql3_readers+=("$ql3_reader")
        exec {ql3_writer}>&-
    done
    command rmdir "$ql3_scratch"
    for ql3_index in "${!ql3_pids[@]}"; do
        wait "${ql3_pids[ql3_index]}" || ql3_code=$?
        command cat <&"${ql3_readers[ql3_index]}"
    done
    return "$ql3_code"
}

# Runs the command for the accounts that desi or conc selects. It may replace its shell.
ql3_run_for_accounts() {
    if [[ ! $ql3_variable =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]]; then
        ql3_warn "$ql3_mode needs a variable's name"
        exit 2
    fi
    ql3_accounts=()
    if [[ ${!ql3_variable} ]]; then
        mapfile -t -d '&' ql3_accounts < <(printf '%s&' "${!ql3_variable}")
    fi
    ql3_selection=${ql3_selection:-1-max}
    ql3_select_accounts || exit
    if [[ $ql3_mode == desi ]]; then
        ql3_start_with_accounts "$ql3_selection" "${ql3_numbers[@]}"
    else
        ql3_run_each_account
    fi
}
