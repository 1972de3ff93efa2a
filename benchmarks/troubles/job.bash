# The job of every Task: job.bash FOLDER TASK. It notes its start and its end in FOLDER/marks,
# which lies outside the deployment. Files in FOLDER tell it to hang or to fail.
folder=$1
task=$2
mark() { echo "$1 $task $QL3_RUN_ID $QL3_SCHEDULED_FOR $EPOCHREALTIME $2" >> "$folder/marks"; }

mark start -
echo "output of $task"
if [ -e "$folder/hang.$task" ]; then
    flock --shared "$folder/hang.$task" true
fi
code=0
if [ -e "$folder/fail.$task" ]; then
    code=3
fi
mark end $code
exit $code
