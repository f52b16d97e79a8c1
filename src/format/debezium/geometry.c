/*
 * geometry.c
 *		Debezium's geometric values: PostgreSQL's own, and those of PostGIS.
 *
 * Most carry their shape as the Open Geospatial Consortium's well-known binary, or WKB.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/geo_decls.h"

#include "format/debezium/type.h"

#define WKB_LITTLE_ENDIAN 1
#define WKB_POINT 1
#define WKB_LINE_STRING 2
#define WKB_POLYGON 3

/* PostGIS sets this bit in the kind of shape if an SRID follows. */
#define WKB_HAS_SRID 0x20000000
#define WKB_KIND_OFFSET 1
#define WKB_SRID_OFFSET 5
#define WKB_MIN_LENGTH 9

#define GEOMETRY(name) "io.debezium.data.geometry." name
#define POINT_SCHEMA                                                                               \
	CES_NAMED(STRUCT, GEOMETRY("Point")), .doc = "Geometry (POINT)", .fields = point_fields

static const CesConnectSchema string_schema = {.type = CES_CONNECT_STRING};

static const CesConnectField point_fields[] = {{CES_REQUIRED("x", FLOAT64)},
											   {CES_REQUIRED("y", FLOAT64)},
											   {CES_OPTIONAL("wkb", BYTES)},
											   {CES_OPTIONAL("srid", INT32)},
											   {0}};
static const CesConnectField line_fields[] = {{CES_REQUIRED("a", FLOAT64)},
											  {CES_REQUIRED("b", FLOAT64)},
											  {CES_REQUIRED("c", FLOAT64)},
											  {0}};
static const CesConnectField circle_fields[] = {{"center", .schema = {POINT_SCHEMA}},
												{CES_REQUIRED("radius", FLOAT64)},
												{0}};
static const CesConnectField geography_fields[] = {{CES_REQUIRED("wkb", BYTES)},
												   {CES_OPTIONAL("srid", INT32)},
												   {0}};
static const CesConnectField geometry_fields[] = {{CES_REQUIRED("wkb", BYTES)},
												  {CES_OPTIONAL("srid", INT32)},
												  {"extensions",
												   .schema = {CES_CONNECT_MAP, .is_optional = true,
															  .keys = &string_schema,
															  .items = &string_schema}},
												  {0}};

static const CesConnectSchema geometry_schema = {CES_CONNECT_STRUCT,
												 .is_optional = true,
												 .name = GEOMETRY("Geometry"),
												 .doc = "Geometry",
												 .version = 2,
												 .fields = geometry_fields};

static char *
put_little_endian(char *out, uint64 number, Size size)
{
	for (Size i = 0; i < size; i++)
		*out++ = number >> i * BITS_PER_BYTE;
	return out;
}

static char *
put_header(char *out, uint32 kind)
{
	*out++ = WKB_LITTLE_ENDIAN;
	return put_little_endian(out, kind, sizeof(uint32));
}

static char *
put_point(char *out, const Point *point)
{
	uint64 bits[2];

	memcpy(bits, point, sizeof(bits));
	return put_little_endian(put_little_endian(out, bits[0], sizeof(uint64)), bits[1],
							 sizeof(uint64));
}

static CesConnectValue
convert_point(CesDebeziumType *type, Datum value, char *space)
{
	const Point *point = DatumGetPointP(value);
	const char *end = put_point(put_header(space, WKB_POINT), point);

	return CES_STRUCT_OF(ces_connect_float(point->x), ces_connect_float(point->y),
						 ces_connect_bytes(space, end - space), ces_connect_null());
}

static CesConnectValue
convert_line(CesDebeziumType *type, Datum value, char *space)
{
	const LINE *line = DatumGetLineP(value);

	return CES_STRUCT_OF(ces_connect_float(line->A), ces_connect_float(line->B),
						 ces_connect_float(line->C));
}

static CesConnectValue
convert_circle(CesDebeziumType *type, Datum value, char *space)
{
	CIRCLE *circle = DatumGetCircleP(value);

	return CES_STRUCT_OF(convert_point(type, PointPGetDatum(&circle->center), space),
						 ces_connect_float(circle->radius));
}

/* A polygon's ring ends where it began.  "closed" is a path's, and otherwise NULL. */
static CesConnectValue
make_geometry(uint32 kind, const Point *points, int count, const char *name, const char *closed)
{
	const CesConnectValue extensions[] = {ces_connect_string(ces_text("type")),
										  ces_connect_string(ces_text(name)),
										  ces_connect_string(ces_text("closed")),
										  ces_connect_string(ces_text(closed ? closed : ""))};
	bool needs_closing = kind == WKB_POLYGON && count > 1 &&
						 (points[0].x != points[count - 1].x || points[0].y != points[count - 1].y);
	char *wkb = palloc_extended((count + (Size) 2) * sizeof(Point), MCXT_ALLOC_HUGE);
	char *out = put_header(wkb, kind);

	if (kind == WKB_POLYGON)
		out = put_little_endian(out, 1, sizeof(uint32));
	out = put_little_endian(out, count + needs_closing, sizeof(uint32));
	for (int i = 0; i < count + needs_closing; i++)
		out = put_point(out, &points[i < count ? i : 0]);

	return CES_STRUCT_OF(ces_connect_bytes(wkb, out - wkb), ces_connect_null(),
						 ces_connect_list(extensions, closed ? 4 : 2, true));
}

static CesConnectValue
convert_segment(CesDebeziumType *type, Datum value, char *space)
{
	return make_geometry(WKB_LINE_STRING, DatumGetLsegP(value)->p, 2, "lseg", NULL);
}

static CesConnectValue
convert_box(CesDebeziumType *type, Datum value, char *space)
{
	const BOX *box = DatumGetBoxP(value);
	const Point ring[] = {box->high,
						  {box->high.x, box->low.y},
						  box->low,
						  {box->low.x, box->high.y},
						  box->high};

	return make_geometry(WKB_POLYGON, ring, lengthof(ring), "box", NULL);
}

static CesConnectValue
convert_path(CesDebeziumType *type, Datum value, char *space)
{
	const PATH *path = DatumGetPathP(value);

	return make_geometry(WKB_LINE_STRING, path->p, path->npts, "path",
						 path->closed ? "true" : "false");
}

static CesConnectValue
convert_polygon(CesDebeziumType *type, Datum value, char *space)
{
	const POLYGON *polygon = DatumGetPolygonP(value);

	return make_geometry(WKB_POLYGON, polygon->p, polygon->npts, "polygon", NULL);
}

static const struct
{
	Oid oid;
	CesDebeziumConverter *convert;
	const CesConnectSchema *schema;
} shapes[] = {
	{POINTOID, convert_point, &(const CesConnectSchema){POINT_SCHEMA}},
	{LINEOID, convert_line,
	 &(const CesConnectSchema){CES_NAMED(STRUCT, GEOMETRY("Line")), .is_optional = true,
							   .doc = "Geometry (LINE)", .fields = line_fields}},
	{CIRCLEOID, convert_circle,
	 &(const CesConnectSchema){CES_NAMED(STRUCT, GEOMETRY("Circle")), .is_optional = true,
							   .doc = "Geometry (CIRCLE)", .fields = circle_fields}},
	{LSEGOID, convert_segment, &geometry_schema},
	{BOXOID, convert_box, &geometry_schema},
	{PATHOID, convert_path, &geometry_schema},
	{POLYGONOID, convert_polygon, &geometry_schema},
};

/* An extension's type of the same name stays a string. */
void
ces_describe_shape(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	for (Size i = 0; i < lengthof(shapes); i++)
	{
		if (shapes[i].oid != type->oid)
			continue;
		type->convert = shapes[i].convert;
		type->schema = *shapes[i].schema;
	}
}

static uint32
read_word(const uint8 *wkb, int offset)
{
	uint32 word = 0;

	for (int i = 0; i < (int) sizeof(word); i++)
		word = word << BITS_PER_BYTE | wkb[offset + (wkb[0] == WKB_LITTLE_ENDIAN ? 3 - i : i)];
	return word;
}

/* The type's text is its WKB in hexadecimal.  A geography's schema has no use for the last field.
 */
static CesConnectValue
convert_postgis(CesDebeziumType *type, Datum value, char *space)
{
	CesText text = ces_value_text(&type->text, value);
	uint8 *wkb = palloc(text.length / 2);
	Size length;

	if (text.length / 2 < WKB_MIN_LENGTH)
		return ces_debezium_literal(type, value, space);
	length = hex_decode(text.data, text.length, (char *) wkb);

	return CES_STRUCT_OF(ces_connect_bytes(wkb, length),
						 read_word(wkb, WKB_KIND_OFFSET) & WKB_HAS_SRID
							 ? ces_connect_integer((int32) read_word(wkb, WKB_SRID_OFFSET))
							 : ces_connect_null(),
						 ces_connect_null());
}

void
ces_describe_geometry(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	type->convert = convert_postgis;
	type->schema = geometry_schema;
}

void
ces_describe_geography(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	type->convert = convert_postgis;
	type->schema = (CesConnectSchema){CES_NAMED(STRUCT, GEOMETRY("Geography")), .doc = "Geography",
									  .fields = geography_fields};
}
