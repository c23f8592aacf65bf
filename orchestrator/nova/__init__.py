"""The drop-ins for nova-conductor and nova-compute. No other package imports Nova.

conductor/, compute/, sweep/   one package for each thing that runs
main                           the two commands, which run stock Nova if the check at start fails
internals                      every private name and literal of Nova's that we use, and that check
ports                          runs the graphs for one server
marks                          what we store in Nova's databases
"""
