# Reads the words of `task`: what runs, in which mode, and in which folder.

ql3_is_script() {
    [[ $1 =~ \.(js|mjs|py|pyc|ts|sh)$ ]]
}

# Sets ql3_command and ql3_mode, and for desi and conc also ql3_variable and ql3_selection.
ql3_parse() {
    local words=()
    while (($#)) && [[ $1 != -- ]]; do
        words+=("$1")
        shift
    done
    ql3_mode=
    if ! ql3_is_script "${words[0]}"; then
        ql3_command=("${words[@]}" "$@")
        return
    fi
    case ${words[1]} in
        "" | now | desi | conc)
            ql3_mode=${words[1]:-plain}
            ql3_command=("${words[0]}" "${@:2}")
            ql3_variable=${words[2]}
            ql3_selection=${words[*]:3}
            ;;
        *)
            ql3_command=("${words[@]}")
            ;;
    esac
}

# Sets ql3_path to the file that the word $1 names.
ql3_resolve() {
    ql3_path=$1
    if [[ $ql3_path =~ ^/ql(/data)?/scripts/(.*) ]]; then
        ql3_path=${BASH_REMATCH[2]}
    fi
    if [[ $ql3_path == /* ]]; then
        return
    fi
    if [[ ! -e $dir_scripts/$ql3_path && -e $ql3_top/$ql3_path ]]; then
        ql3_path=$ql3_top/$ql3_path
    else
        ql3_path=$dir_scripts/$ql3_path
    fi
}

# Makes ql3_path the script. It is the word of ql3_command at $1, which becomes $2 and its name.
ql3_choose_script() {
    ql3_script=$ql3_path
    ql3_script_index=$1
    ql3_command[$1]=$2${ql3_path##*/}
    ql3_folder=${ql3_path%/*}
}

# Finds the first script in ql3_command, and names it there as seen from its own folder.
# Sets ql3_folder, and if there is a script, ql3_script and its place ql3_script_index.
ql3_locate_script() {
    local index program=
    ql3_folder=$dir_scripts
    if [[ ${ql3_command[0]} == */* ]] && ! ql3_is_script "${ql3_command[0]}"; then
        ql3_resolve "${ql3_command[0]}"
        program=$ql3_path
        ql3_command[0]=$program
    fi
    for index in "${!ql3_command[@]}"; do
        if ! ql3_is_script "${ql3_command[index]}"; then
            continue
        fi
        ql3_resolve "${ql3_command[index]}"
        if ((index == 0)); then
            ql3_choose_script 0 ""
            return
        fi
        # An argument may only look like a script, as a URL does.
        if [[ -f $ql3_path ]]; then
            ql3_choose_script "$index" ./
            return
        fi
    done
    # A program among the scripts runs in its own folder too.
    if [[ -f $program && $program == "$ql3_top"/* ]]; then
        ql3_path=$program
        ql3_choose_script 0 ./
    fi
}

# Moves ql3_folder to the Task's work_dir, if it has one.
ql3_apply_work_dir() {
    local folder=$work_dir
    if [[ -z $folder ]]; then
        return
    fi
    if [[ $folder != /* ]]; then
        folder=$dir_scripts/$folder
    fi
    if [[ ! -d $folder ]]; then
        ql3_warn "there is no folder $folder, so the job runs in $ql3_folder"
        return
    fi
    # The working directory's own copy of the script wins, as in 2.x. Otherwise the named file runs.
    if [[ $ql3_script && ! -f $folder/${ql3_script##*/} ]]; then
        ql3_command[ql3_script_index]=$ql3_script
    fi
    ql3_folder=$folder
}
