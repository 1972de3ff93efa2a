# The time limit of `task`.
#
# The supervisor reads the duration, keeps the time and stops the processes. It answers with
# signals, as ql3/runner/supervisor/time_limits.py describes.

# Asks for ql3_limit on this shell's descendants. It fails if no supervisor answers.
ql3_request_limit() {
    local ql3_shell=$BASHPID ql3_accepted= ql3_tries
    trap 'ql3_accepted=true' USR1
    trap 'ql3_warn "$ql3_limit is not a duration such as 30, 10s or 5m"; exit 2' USR2
    trap 'ql3_warn "stopped after $ql3_limit"; exit 124' ALRM
    if [[ ! -p $QL3_LIMITS ]]; then
        return 1
    fi
    # In a subshell, since writing to a supervisor that has left is fatal.
    (echo "$ql3_shell $ql3_limit" >"$QL3_LIMITS") || return
    for ((ql3_tries = 0; ql3_tries < 1000; ql3_tries++)); do
        if [[ $ql3_accepted ]]; then
            return 0
        fi
        command sleep 0.01
    done
    return 1
}

# Runs the command within ql3_limit. Call it in a subshell.
ql3_run_limited() {
    if ! ql3_request_limit; then
        ql3_warn "no supervisor keeps the limit of $ql3_limit, so the script runs without one"
    fi
    ql3_run &
    trap '' USR1 # A late answer must not end the wait.
    wait "$!"
}
