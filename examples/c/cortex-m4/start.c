/* From reset to `main` on a Cortex-M4. Text and the exit status reach the host by semihosting. */
#include <stdint.h>
#include <string.h>

#include "board.h"

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

/* Only a program that is linked with newlib's stdio has it. */
__attribute__((weak)) void initialise_monitor_handles(void);

static void ask_host(uint32_t operation, const void *argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) { ask_host(0x04, text); }

void print_count(unsigned n) {
    if (n >= 10) print_count(n / 10);
    print((char[]){'0' + n % 10, 0});
}

void print_decimal(float x) {
    char text[16] = {0}, *at = text + sizeof text - 1;
    uint32_t thousandths = (uint32_t)((x < 0 ? -x : x) * 1000 + 0.5f);
    for (int place = 0; place < 4 || thousandths; place++, thousandths /= 10) {
        if (place == 3) *--at = '.';
        *--at = '0' + thousandths % 10;
    }
    if (x < 0) *--at = '-';
    print(at);
}

static void stop(int status) {
    const uint32_t application_exit[] = {0x20026, status};
    for (;;) ask_host(0x20, application_exit);
}

void reset(void) {
    /* The floating-point unit starts switched off. */
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20;
    __asm__ volatile("dsb\n isb");
    memcpy(data_start, data_image, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    if (initialise_monitor_handles) initialise_monitor_handles();
    stop(main());
}

static void fault(void) {
    print("hard fault\n");
    stop(3);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
