#define EDITION 0
