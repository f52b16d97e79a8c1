/*
 * delay_line.c
 *		Makes this machine's own servers seem far away, for the tests and the benchmark.
 *
 * It creates a tun device, and returns each IPv4 packet that is sent there after a delay, with the
 * two addresses swapped.  So whoever connects to the device's peer reaches the device's own
 * address, through TCP's real windows.  Not every kernel has netem, which would do the same.
 *
 * The arguments are the device's name and the delay each way, in microseconds.  It prints a line
 * once the device exists, and exits at the end of its input, which removes the device.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000

/* The kernel passes runs of segments whole, as it would to a network card, which saves CPU. */
#define HEADER_BYTES sizeof(struct virtio_net_hdr)
#define MAX_PACKET_BYTES (HEADER_BYTES + IP_MAXPACKET)

typedef struct Packet
{
	struct Packet *next;
	int64_t due;
	size_t length;
	char bytes[];
} Packet;

static Packet *oldest;
static Packet *newest;

static void
die(const char *what)
{
	perror(what);
	exit(EXIT_FAILURE);
}

static int64_t
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (int64_t) time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static int
open_device(const char *name)
{
	struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
	int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (device < 0 || ioctl(device, TUNSETIFF, &request) < 0 ||
		ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) < 0)
		die("could not create a tun device");
	return device;
}

/* Checksums are sums, so swapping the addresses leaves them right. */
static void
take_packets(int device, int64_t delay)
{
	static char bytes[MAX_PACKET_BYTES];
	ssize_t length;

	while ((length = read(device, bytes, sizeof(bytes))) > 0)
	{
		struct iphdr header;
		uint32_t source;
		Packet *packet;

		memcpy(&header, bytes + HEADER_BYTES, sizeof(header));
		if (header.version != IPVERSION)
			continue;
		source = header.saddr;
		header.saddr = header.daddr;
		header.daddr = source;
		memcpy(bytes + HEADER_BYTES, &header, sizeof(header));

		if ((packet = malloc(sizeof(Packet) + length)) == NULL)
			die("could not keep a packet");
		*packet = (Packet){.due = now() + delay, .length = length};
		memcpy(packet->bytes, bytes, length);
		if (oldest == NULL)
			oldest = packet;
		else
			newest->next = packet;
		newest = packet;
	}
}

/* Returns how long it is until the next is due. */
static int64_t
return_packets(int device)
{
	while (oldest != NULL)
	{
		Packet *packet = oldest;
		int64_t wait = packet->due - now();

		if (wait > 0)
			return wait;
		if (write(device, packet->bytes, packet->length) < 0)
			die("could not return a packet");
		oldest = packet->next;
		free(packet);
	}
	return NS_PER_SECOND;
}

int
main(int argc, char **argv)
{
	struct pollfd inputs[] = {{.fd = STDIN_FILENO, .events = POLLIN}, {.events = POLLIN}};
	int64_t delay;
	int device;

	if (argc != 3)
	{
		fprintf(stderr, "the arguments are DEVICE MICROSECONDS\n");
		return EXIT_FAILURE;
	}
	delay = strtol(argv[2], NULL, 10) * 1000;
	inputs[1].fd = device = open_device(argv[1]);
	puts("ready");
	fflush(stdout);

	while (inputs[0].revents == 0)
	{
		int64_t wait;

		take_packets(device, delay);
		wait = return_packets(device);
		ppoll(inputs, 2, &(struct timespec){wait / NS_PER_SECOND, wait % NS_PER_SECOND}, NULL);
	}
	return EXIT_SUCCESS;
}
