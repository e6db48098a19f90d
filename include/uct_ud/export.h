/* Marks the symbols that the shared library exports; all others are hidden. */
#ifndef UCTUD_EXPORT_H
#define UCTUD_EXPORT_H

#define UCTUD_EXPORT __attribute__((visibility("default")))

#endif
