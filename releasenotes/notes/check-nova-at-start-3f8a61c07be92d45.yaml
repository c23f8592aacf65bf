---
features:
  - |
    At start, the drop-ins check each private method and literal of Nova that
    they use. If one differs, they log its name and run stock Nova's code.
fixes:
  - |
    A server whose conductor died, or whose build never began, now gets its
    fault, action event and error notification. It also keeps its block device
    mappings and tags. Before, the sweep raised an exception half-way.
