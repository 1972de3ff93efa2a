# What `task` and `ql` both need, to find the scripts and to run the user's code in their shell.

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

# Unsets each push key whose destination is kept from this job. Any push module would otherwise send
# it to the public server or the default recipient.
ql3_withhold_push_keys() {
    local ql3_pair ql3_key ql3_name
    local -A ql3_missing=()
    for ql3_pair in $QL3_PUSH_WITHHELD; do
        ql3_key=${ql3_pair%:*}
        ql3_name=${ql3_pair#*:}
        if [[ ${!ql3_key} && -z ${!ql3_name} ]]; then
            ql3_missing[$ql3_key]+=" $ql3_name"
        fi
    done
    for ql3_key in "${!ql3_missing[@]}"; do
        builtin export -n "$ql3_key" # One that is read-only cannot be unset.
        unset "$ql3_key"
        echo "ql3: $ql3_key is left out, so nothing is sent with it. This Task does not get what" \
            "may say where or how to send:${ql3_missing[$ql3_key]}. For each, add --var 'NAME*'" \
            "and set it as a Variable or by a plain export in config.sh itself, or add" \
            "--env NAME= to do without it." >&2
    done
}

# Switches off the options that change what our code means, or a script's that does not expect them.
ql3_reset_options() {
    set +o errexit +o nounset +o xtrace +o verbose +o pipefail +o allexport +o noglob \
        +o noclobber +o keyword +o monitor +o posix
    IFS=$' \t\n'
}

# config.sh and the hooks run between ql3_before_user_code and ql3_after_user_code. Source them
# outside any function, where `declare` would make locals.
ql3_user_code=

# Notes that the user's code runs next, under the name $1.
ql3_before_user_code() {
    ql3_user_code=$1
    ql3_kept_scripts=$dir_scripts
    ql3_kept_config=$dir_config
    ql3_kept_folder=$PWD
}

# Undoes what the user's code may have done to the options and folders that we rely on.
ql3_after_user_code() {
    ql3_reset_options
    ql3_user_code=
    export dir_scripts=$ql3_kept_scripts dir_config=$ql3_kept_config
    if [[ $PWD != "$ql3_kept_folder" ]]; then
        builtin cd "$ql3_kept_folder"
    fi
}

# Sets ql3_source to a path with the text of dir_config's file $1, without a BOM or CRLF line ends.
ql3_open_user_file() {
    local mark=$'\xEF\xBB\xBF' text descriptor
    ql3_source=$dir_config/$1
    if read -r -d $'\r' text <"$ql3_source" || [[ ${text:0:3} == "$mark"* ]]; then
        exec {descriptor}< <(LC_ALL=C command sed "1s/^$mark//; s/"$'\r$//' "$ql3_source")
        ql3_source=/dev/fd/$descriptor
    fi
}

# For the trap on EXIT. It says so if the user's code has ended the job.
ql3_report_early_end() {
    if [[ $ql3_user_code ]]; then
        echo "${0##*/}: the job ended in $ql3_user_code, so its command did not run" >&2
    fi
}

ql3_reset_options # BASH_ENV or SHELLOPTS may have set some.
trap ql3_report_early_end EXIT
