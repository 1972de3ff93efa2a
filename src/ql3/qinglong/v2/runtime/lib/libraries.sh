# Has the scripts of `task` find our commands, our libraries and the Project's packages.

ql3_api_methods=(
    getEnvs createEnv updateEnv deleteEnvs moveEnv disableEnvs enableEnvs updateEnvNames getEnvById
    systemNotify
    getCronDetail createCron updateCron deleteCrons getCrons getCronById enableCrons disableCrons
    runCrons
)

ql3_given_path=$PATH
ql3_given_node_path=$NODE_PATH

# Adds what is ours to the search paths. The user's code may replace those, so it can be repeated.
ql3_provide_libraries() {
    local preload="--require \"$ql3_lib/preload.js\""
    if [[ $NODE_OPTIONS != *"$preload"* ]]; then
        NODE_OPTIONS="$preload $NODE_OPTIONS"
    fi
    # Python runs only the first sitecustomize that it finds. Ours runs the next.
    if [[ $PYTHONPATH: != "$ql3_lib":* ]]; then
        PYTHONPATH=$ql3_lib${PYTHONPATH:+:$PYTHONPATH}
    fi
    if [[ $NODE_PATH != *"$ql3_given_node_path"* ]]; then
        NODE_PATH=${NODE_PATH:+$NODE_PATH:}$ql3_given_node_path
    fi
    if [[ $PATH != *"$ql3_given_path"* ]]; then
        ql3_restore_programs
    fi
    printf -v QL3_API '%s ' "${ql3_api_methods[@]}"
    export PATH NODE_PATH NODE_OPTIONS PYTHONPATH PYTHONUNBUFFERED=1 QL3_API=${QL3_API% }
    if [[ $QL3_SANDBOXED ]]; then
        ql3_install_into_home
    fi
}

# Puts back the folders of ours with which PATH started, if it has lost them.
ql3_restore_programs() {
    local folder folders lost=
    IFS=: read -r -a folders <<<"$ql3_given_path"
    for folder in "${folders[@]}"; do
        if [[ $folder != */.ql3* ]]; then
            break
        fi
        if [[ :$PATH: != *:"$folder":* ]]; then
            lost+=$folder:
        fi
    done
    PATH=$lost$PATH
}

# Lets a script use what it installs for itself. The Project's packages are not its to change.
ql3_install_into_home() {
    # A real pnpm installs nothing globally until this folder is on the PATH.
    export PNPM_HOME=${PNPM_HOME:-$HOME/.local/share/pnpm}
    local programs=$HOME/.local/bin:$PNPM_HOME:${ql3_lib%/*}/fallback
    local modules=$HOME/.local/lib/node_modules:$PNPM_HOME/global/5/node_modules
    if [[ $PATH != *"$programs"* ]]; then
        PATH+=:$programs
    fi
    if [[ $NODE_PATH != *"$modules"* ]]; then
        NODE_PATH+=:$modules
    fi
    export NPM_CONFIG_PREFIX=${NPM_CONFIG_PREFIX:-$HOME/.local}
}
