/* Threads and waits for the outputs. */
#pragma once

#include <sensor/threads.h>
