# The shell hooks of `task`: task_before.sh, task_after.sh and the Task's own two.

# Takes the Task's hooks out of the environment. A script that calls `task` must not run them again.
ql3_take_hooks() {
    ql3_before=${task_before//$'\r\n'/$'\n'}
    ql3_after=${task_after//$'\r\n'/$'\n'}
    unset task_before task_after
}

# 2.x gives the before-hooks of Python and Node a shell of their own, so they cannot end the job
# or take its output.
ql3_hooks_are_apart() {
    [[ $ql3_mode && ${ql3_command[0]} != *.sh ]]
}

ql3_begin_before_hooks() {
    if ((${#ql3_large[@]})); then
        export() { ql3_export "$@"; }
    fi
    if ql3_hooks_are_apart; then
        exec {ql3_stdout}>&1 {ql3_stderr}>&2
        trap ql3_go_on_after_exit EXIT
        # Bash runs that trap for these signals too, and a job that is stopped must not go on.
        trap 'ql3_user_code=; exit 129' HUP
        trap 'ql3_user_code=; exit 130' INT
        trap 'ql3_user_code=; exit 143' TERM
    fi
}

ql3_end_before_hooks() {
    unset -f export
    if ql3_hooks_are_apart; then
        trap - HUP INT TERM
        exec >&"$ql3_stdout" 2>&"$ql3_stderr" {ql3_stdout}>&- {ql3_stderr}>&-
    fi
    ql3_review_held_values
    ql3_hold_large_exports
    ql3_withhold_push_keys
    ql3_provide_libraries
}

# For the trap on EXIT. It runs the script after all, if a before-hook has ended the shell.
ql3_go_on_after_exit() {
    local ql3_hook_code=$? ql3_hook=$ql3_user_code
    if [[ -z $ql3_hook ]]; then
        return
    fi
    ql3_after_user_code
    ql3_end_before_hooks
    ql3_warn "$ql3_hook exited with $ql3_hook_code. The script runs all the same."
    ql3_run_and_exit
}

# Runs the after-hooks, in a subshell so that they cannot change the job's exit code.
ql3_run_after_hooks() (
    set -- "${ql3_hook_arguments[@]}"
    _task_exit_code=$ql3_code # 2.x's name
    if [[ -f $dir_config/task_after.sh ]]; then
        ql3_open_user_file task_after.sh
        ql3_before_user_code task_after.sh
        . "$ql3_source" "$@"
        ql3_after_user_code
    fi
    eval "$ql3_after"
)
