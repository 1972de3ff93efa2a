# What `task` and `ql` both need, to find the scripts and to read the user's config.sh.

# The top of the Project's scripts. For a job that runs from a copy, dir_scripts names that copy.
ql3_top=${dir_config%/*}

# Tells whether this job reads config.sh itself. One that is limited to some Variables was given
# its share at its start, with the numbers of the lines that could not be read that way.
ql3_reads_config() {
    if [[ ! -v QL3_CONFIG_UNREAD ]]; then
        [[ -f $dir_config/config.sh ]]
        return
    fi
    local ql3_line
    for ql3_line in $QL3_CONFIG_UNREAD; do
        echo "ql3: line $ql3_line of config.sh is left out, since it needs a shell and this job" \
            "takes only some Variables. Write it as NAME='value', or use a Variable." >&2
    done
    QL3_CONFIG_UNREAD=
    return 1
}
