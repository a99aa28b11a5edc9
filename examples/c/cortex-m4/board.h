/* Output that takes far less flash than printf. */
void print(const char *text);
void print_count(unsigned n);
void print_decimal(float x);
