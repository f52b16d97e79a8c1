from django.db import migrations, models


def open_orders(apps, schema_editor):
    apps.get_model("shop", "Order").objects.filter(status="new").update(status="open")


class Migration(migrations.Migration):
    dependencies = (("shop", "0008_renamed_model"),)
    operations = (
        migrations.AlterField(
            "Order",
            "status",
            models.CharField(max_length=10, choices=[("open", "open"), ("done", "done")]),
        ),
        migrations.RunPython(open_orders),
    )
