/* A guest for profile_avr.c, on an ATmega328P. It counts its own calls, and sends the counts to its UART. */
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <stdio.h>

#define ROUTINE __attribute__((noinline, noclone))

static volatile unsigned ticks, samples, checksums, filters, mixes, sink;

ROUTINE void sample(void)
{
    samples++;
}

ISR(TIMER0_COMPA_vect)
{
    ticks++;
    sample();
}

ROUTINE void mix(unsigned value)
{
    mixes++;
    sink = sink * 31 + value;
}

ROUTINE void filter(unsigned value)
{
    filters++;
    mix(value >> 1); /* This is a tail call. */
}

ROUTINE unsigned checksum(unsigned depth)
{
    checksums++;
    unsigned sum = depth < 2 ? depth : checksum(depth - 1) * 3 ^ checksum(depth - 2);
    filter(sum);
    return sum;
}

static int send(char byte, FILE *stream)
{
    (void)stream;
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = byte;
    return 0;
}

int main(void)
{
    static FILE uart = FDEV_SETUP_STREAM(send, NULL, _FDEV_SETUP_WRITE);
    UCSR0B = _BV(TXEN0);
    TCCR0A = _BV(WGM01);
    OCR0A = 124; /* The timer fires every 1,000 cycles. */
    TCCR0B = _BV(CS01);
    TIMSK0 = _BV(OCIE0A);
    sei();
    for (int round = 0; round < 50; round++) {
        checksum(8);
        sleep_mode();
    }
    cli();
    fprintf(&uart, "ticks=%u sample=%u checksum=%u filter=%u mix=%u\n", ticks, samples, checksums, filters, mixes);
    sleep_mode(); /* simavr ends at a sleep that nothing can wake. */
}
