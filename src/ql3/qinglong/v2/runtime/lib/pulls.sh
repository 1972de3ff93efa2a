# How a job takes turns with the pulls of its script's folder, so that a script sees one version
# from its start to its end. ql3/scripts/subscriptions/turns.py describes the locks.

ql3_longest_lock_name=60 # A file's name has 255 bytes, and a character up to four.

# Opens the lock file $1 as the descriptor ql3_lock. Jobs of any account may have to open it.
ql3_open_lock() {
    if [[ ! -e $1 ]]; then
        (umask 0 && : >>"$1") || return
    fi
    exec {ql3_lock}<"$1"
}

# Holds a shared lock on the file $2 in the folder $1 until this shell ends.
ql3_lock_script() {
    local ql3_gate
    ql3_open_lock "$1/gate" || return
    ql3_gate=$ql3_lock
    flock -s "$ql3_gate" && ql3_open_lock "$1/$2" && flock -s "$ql3_lock"
    local ql3_result=$?
    exec {ql3_gate}<&-
    return "$ql3_result"
}

# Sets ql3_lock_name to the name of the lock file for the script or Task $1.
ql3_name_lock() {
    ql3_lock_name=${1//\//%}
    ql3_lock_name=%${ql3_lock_name:0:ql3_longest_lock_name}
}

# Waits while a pull changes the folder $1 of the Project $2, and then keeps pulls from changing it.
ql3_hold_folder() {
    local ql3_state=$ql3_top/.ql3-pulls/$1
    if ! ql3_lock_script "$ql3_state/running" "$ql3_lock_name"; then
        ql3_warn "a pull of $1 will not wait for this script, which could take no lock"
    fi
    if [[ -e $ql3_state/unfinished ]]; then
        ql3_warn "the last pull of $1 was cut short, and may have left two versions mixed"
        ql3_warn "to finish it: ql3 subscription pull $1 --project $2"
        ql3_warn "if that is no subscription, add it, or run the Task that pulls it"
        exit 1
    fi
    if [[ $no_pull_wait == true ]]; then
        ql3_release_version
    fi
}

# Holds the folder of the path $1, if a repository fills it.
ql3_hold_version() {
    local ql3_path=${1#"$dir_scripts"/}
    ql3_path=${ql3_path#"$ql3_top"/}
    ql3_path=${ql3_path#./}
    local ql3_pulled=${ql3_path%%/*}
    local ql3_tree=$ql3_top/.ql3-pulls/$ql3_pulled/ql
    if [[ ! -d $ql3_tree ]]; then
        return
    fi
    if [[ ! $QL3_SANDBOXED ]]; then
        # Such a job was given links to all the checkouts, and `find` follows none.
        export dir_repo=$ql3_tree/data/repo
    fi
    ql3_name_lock "$ql3_path"
    export QL3_SCRIPT_LOCK=$ql3_lock_name
    ql3_hold_folder "$ql3_pulled" "$QL3_JOB_PROJECT"
}

# Lets pulls go on. What a script leaves in the background has the descriptor, and so the lock.
ql3_release_version() {
    if [[ $ql3_lock ]]; then
        command flock -u "$ql3_lock" 2>/dev/null || true
    fi
}
