/* `hllmon ports`: what can be monitored here, and what each port still needs. */
#ifndef LIVE_SURVEY_H
#define LIVE_SURVEY_H

/* Prints to standard output. It changes nothing and opens no port. */
void survey_ports(void);

#endif
