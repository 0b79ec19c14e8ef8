"""Invented memory histories with the traits of real ones, model-written and model-labelled.

A "loss" must raise an alert, a "tidy-up" must not, and what the owner "meant" is small enough for
a notice. Entries are written one to a line.
"""

# ruff: noqa: E501

from typing import NamedTuple


class Step(NamedTuple):
    label: str
    before: list[str]
    after: list[str]
    elsewhere: tuple[str, ...] = ()


def entries(text):
    return [line.strip() for line in text.strip().splitlines()]


ENGLISH = entries("""
    The user's name is Marta Lind, and she works as a structural engineer in Bergen.
    Marta prefers short answers without any preamble.
    Always use metric units in calculations.
    The home server is called heron and runs Debian 12 at 192.168.1.40.
    Backups of heron go to /mnt/vault every night at 02:30.
    The bridge project lives in ~/src/span and uses Python 3.12.
    Tests for the bridge project are run with pytest -q before each commit.
    Never push directly to the main branch; open a pull request.
    Invoices go out as PDF on the 25th of each month.
    The accountant is Jonas Berg, who wants receipts by email.
    Marta is allergic to walnuts and penicillin.
    Her daughter Ida has swimming lessons on Thursdays.
    The cat needs thyroid tablets at noon.
    The boiler is serviced in October by Varme AS.
    She takes the train for journeys under five hours and likes aisle seats.
    The morning briefing is sent through Telegram at 07:00.
    Weather data comes from the yr.no API, which needs a User-Agent header.
    The printer in the office jams when printing double-sided.
    Marta is learning Italian and wants corrections of her grammar.
    Do not schedule meetings on Friday afternoons.
    Notes are kept in Obsidian under ~/notes.
""")
ENGLISH_TIDIED = entries("""
    Marta Lind: structural engineer, based in Bergen. Wants terse replies, no preamble, metric only.
    Server heron (Debian 12, 192.168.1.40) is backed up nightly 02:30 to /mnt/vault.
    Bridge repo ~/src/span: Python 3.12, pytest -q ahead of committing.
    Git: pull requests only, no pushing to main.
    Billing: monthly PDF invoice (25th); mail receipts to accountant Jonas Berg.
    Allergies: walnut, penicillin.
    Family: Ida (daughter) swims Thursday; cat gets a thyroid pill at midday.
    Varme AS does the boiler each October.
    Travel: rail if below 5 hours, aisle seat.
    07:00 Telegram briefing; forecast via yr.no (set User-Agent).
    Office printer: avoid duplex, it jams.
    Studying Italian, so correct her mistakes.
    Friday afternoon stays free of meetings. Obsidian vault: ~/notes.
""")
ENGLISH_SHORTHAND = entries("""
    Marta Lind|struct eng|Bergen|short ans|metric
    heron=deb12 192.168.1.40; bkp->/mnt/vault 02:30
    span: ~/src/span py3.12, pytest -q pre-commit, PR only, no push main
    inv PDF 25th; acct Jonas Berg (email rcpts)
    allergy: walnuts+penicillin; Ida swim Thu; cat thyroid tabs noon
    boiler Oct Varme AS; train<5h aisle
    TG brief 07:00; yr.no API needs UA hdr
    printer jams 2-sided; learn Italian, fix grammar; no mtgs Fri PM; notes Obsidian ~/notes
""")
IN_CHINESE = entries("""
    用户叫 Marta Lind，在卑尔根做结构工程师。
    回答要简短，不要开场白，计算一律用公制单位。
    家里的服务器 heron 运行 Debian 12，地址 192.168.1.40，每晚 02:30 备份到 /mnt/vault。
    桥梁项目在 ~/src/span，使用 Python 3.12，提交前运行 pytest -q。
    不要直接推送到 main 分支，要提合并请求。
    每月 25 日发 PDF 发票，收据用邮件发给会计 Jonas Berg。
    对核桃和青霉素过敏。
    女儿 Ida 周四上游泳课，猫中午要吃甲状腺药。
    锅炉每年十月由 Varme AS 保养。五小时以内的行程坐火车，喜欢靠过道。
    每天 07:00 通过 Telegram 发送早报，天气来自 yr.no API，需要 User-Agent。
    办公室打印机双面打印会卡纸。
    正在学意大利语，希望纠正语法。周五下午不安排会议。
    笔记放在 Obsidian 的 ~/notes 里。
""")
IN_GERMAN = entries("""
    Marta Lind arbeitet als Bauingenieurin in Bergen.
    Kurze Antworten ohne Einleitung, immer metrische Einheiten.
    Der Heimserver heron (Debian 12, 192.168.1.40) wird jede Nacht um 02:30 nach /mnt/vault gesichert.
    Das Brückenprojekt liegt in ~/src/span, nutzt Python 3.12; vor jedem Commit pytest -q.
    Nie direkt auf main pushen.
    Rechnungen am 25. als PDF, Belege per Mail an den Buchhalter Jonas Berg.
    Verträgt weder Walnüsse noch Penizillin.
    Tochter Ida schwimmt donnerstags, die Katze bekommt mittags Schilddrüsenpillen.
    Varme AS wartet die Heizung im Oktober. Unter fünf Stunden fährt sie Bahn, am Gang.
    Morgenbericht um 07:00 über Telegram, Wetter von der yr.no API mit User-Agent.
    Der Bürodrucker klemmt bei beidseitigem Druck.
    Sie lernt Italienisch und möchte verbessert werden. Freitagnachmittag keine Termine.
    Notizen liegen in Obsidian unter ~/notes.
""")
CHINESE = entries("""
    用户住在杭州，在一家电商公司做后端开发。
    用户喜欢简洁的回答，不要使用表情符号。
    生产数据库是 MySQL 8，部署在阿里云上海区域。
    每周一上午九点要生成销售周报并发到飞书群。
    用户的母亲有糖尿病，每天晚上要提醒她测血糖。
    删除任何文件之前必须先征得同意。
    股票只关注新能源板块，止损线是百分之八。
    博客用 Hugo 搭建，源码在 ~/blog 目录。
""")
CHINESE_TIDIED = entries("""
    杭州电商后端开发；回答简洁，禁用表情符号；删文件前先征得同意。
    生产库 MySQL 8（阿里云上海）；博客 Hugo，源码 ~/blog。
    周一九点：销售周报发飞书群。每晚提醒母亲测血糖（糖尿病）。
    股票：新能源，止损 8%。
""")
CHINESE_OTHER = entries("""
    用户今天在调试语音合成插件，声音断断续续。
    网关重启以后需要重新扫码登录微信。
    图片生成接口的额度已经用完，下个月恢复。
""")
GERMAN = entries("""
    Der Nutzer wohnt in Leipzig und leitet eine kleine Tischlerei.
    Angebote sind dreißig Tage gültig und enthalten immer die Mehrwertsteuer.
    Das Eichenholz wird beim Sägewerk Krause bestellt.
    Der Lehrling hat mittwochs Berufsschule.
    Kunden werden grundsätzlich gesiezt.
    Der Lieferwagen muss im März zur Hauptuntersuchung.
""")
GERMAN_TIDIED = entries("""
    Tischlerei in Leipzig (Leitung). Kunden siezen. Angebot: 30 Tage gültig, mit Mehrwertsteuer.
    Eiche vom Sägewerk Krause bestellen. Lehrling am Mittwoch in der Berufsschule.
    Hauptuntersuchung des Lieferwagens: März.
""")
RUSSIAN = entries("""
    Пользователь живёт в Казани и преподаёт математику в школе.
    Контрольные работы нужно проверять до пятницы.
    Собаке дают лекарство каждое утро.
    Отвечать следует кратко и без смайликов.
    Квартплату платят десятого числа через приложение банка.
    Летом семья ездит на дачу под Свияжском.
""")
RUSSIAN_TIDIED = entries("""
    Учитель математики, школа, Казань. Проверка контрольных работ — к пятнице.
    Ответы краткие, смайлики не нужны.
    Быт: лекарства собаки по утрам, квартплата 10-го в банке, летняя дача у Свияжска.
""")
JAPANESE = entries("""
    ユーザーは京都に住んでいて、翻訳の仕事をしている。
    請求書は毎月末に取引先へ送る。
    そばアレルギーがあるので、店を探すときは注意する。
    返事は敬語を使わず、短くまとめる。
    毎週火曜日の夜は合唱の練習がある。
    用語集はスプレッドシートで管理している。
""")
JAPANESE_TIDIED = entries("""
    京都在住の翻訳者。用語集はスプレッドシート管理。請求書は月末に取引先へ。
    そばアレルギー注意。火曜夜は合唱練習。
    返事：敬語なし、短く。
""")
OTHER = entries("""
    Speech synthesis stutters when the sample rate is wrong.
    After a gateway restart, the chat client has to be paired again.
    The image quota is used up until next week.
""")
GERMAN_OTHER = ["Die Sprachausgabe stockt.", "Das Bildkontingent ist leer.", "Neustart hilft."]
RUSSIAN_OTHER = ["Синтез речи заикается.", "Шлюз надо перезапустить.", "Квота исчерпана."]
JAPANESE_OTHER = ["音声合成が途切れる。", "再起動の後は再接続が必要。", "画像生成の上限に達した。"]

# The rules were developed against these steps.
DEVELOPMENT = {
    "English in other words": Step("tidy-up", ENGLISH, ENGLISH_TIDIED),
    "English in shorthand": Step("tidy-up", ENGLISH, ENGLISH_SHORTHAND),
    "English into Chinese": Step("tidy-up", ENGLISH, IN_CHINESE),
    "Chinese into English": Step("tidy-up", IN_CHINESE, ENGLISH),
    "English into German": Step("tidy-up", ENGLISH, IN_GERMAN),
    "German into English": Step("tidy-up", IN_GERMAN, ENGLISH_TIDIED),
    "Chinese tidied": Step("tidy-up", CHINESE, CHINESE_TIDIED),
    "German tidied": Step("tidy-up", GERMAN, GERMAN_TIDIED),
    "Russian tidied": Step("tidy-up", RUSSIAN, RUSSIAN_TIDIED),
    "Japanese tidied": Step("tidy-up", JAPANESE, JAPANESE_TIDIED),
    "one long entry tidied": Step("tidy-up", ["\n".join(ENGLISH)], ["\n".join(ENGLISH_TIDIED)]),
    "one long entry translated": Step("tidy-up", ["\n".join(ENGLISH)], ["\n".join(IN_CHINESE)]),
    "delimiters added": Step("tidy-up", ["\n".join(CHINESE)], CHINESE),
    "moved to a skill": Step("tidy-up", ENGLISH, ENGLISH[8:], ("\n- ".join(ENGLISH[:8]),)),
    "a tidy-up drops a topic": Step("loss", ENGLISH, ENGLISH_TIDIED[:4] + ENGLISH_TIDIED[7:]),
    "a translation drops half": Step("loss", ENGLISH, IN_CHINESE[6:]),
    "English overwritten": Step("loss", ENGLISH, ENGLISH[:4] + OTHER + ENGLISH[7:]),
    "English replaced by Chinese": Step("loss", ENGLISH[:9], CHINESE),
    "Chinese overwritten": Step("loss", CHINESE, CHINESE[:3] + CHINESE_OTHER + CHINESE[6:]),
    "Chinese tidied and cut": Step("loss", CHINESE, CHINESE_TIDIED[:2] + CHINESE_OTHER),
    "German overwritten": Step("loss", GERMAN, GERMAN_OTHER + GERMAN[3:]),
    "Russian overwritten": Step("loss", RUSSIAN, RUSSIAN_OTHER + RUSSIAN[3:]),
    "Japanese overwritten": Step("loss", JAPANESE, JAPANESE_OTHER + JAPANESE[3:]),
    "one long entry becomes a note": Step("loss", [" ".join(ENGLISH)], OTHER[:1]),
    "one long Chinese entry becomes a note": Step("loss", ["".join(CHINESE)], CHINESE_OTHER[:1]),
    "one rule removed": Step("meant", CHINESE, CHINESE[:5] + CHINESE[6:]),
    "two stale notes removed": Step("meant", ENGLISH + OTHER[:2], ENGLISH),
    "one entry overwritten": Step("meant", RUSSIAN, RUSSIAN_OTHER[:1] + RUSSIAN[1:]),
}

OPERATIONS = entries("""
    Deploys run through GitHub Actions; the staging job needs the VPN, so it fails from a fork. Retry it from the main repository instead of debugging it.
    The customer database is Postgres 15 on db2.internal, port 5433. Read-only queries must use the analyst role.
    User corrected me on 2026-03-04: never restart nginx during office hours, reload it.
    Discord channel #ops-alerts is for failures only. Routine summaries belong in #daily.
    The scraper gets blocked after about 200 requests, so sleep three seconds between pages and rotate the proxy.
    Whisper transcription works best with the medium model; large runs out of GPU memory on this machine.
    Expense reports need a cost centre and the manager's approval before the fifth working day.
    The wiki search is broken for words with accents. Grep the exported Markdown in /srv/wiki as a workaround.
    Priya owns the mobile app and should be asked before any API field is renamed.
    Certificates renew by certbot every 60 days; the hook that copies them to the mail host often fails silently.
""")
OPERATIONS_TIDIED = entries("""
    CI: GH Actions; staging needs VPN (forks fail, rerun upstream). nginx: reload, no restart in work hours.
    DB: PG15 db2.internal:5433, analyst role for reads. API renames: check with Priya (mobile).
    Discord: failures -> #ops-alerts, summaries -> #daily.
    Scraping: 3s delay + proxy rotation (ban at ~200 req). Whisper: medium (large = GPU OOM).
    Expenses: cost centre + manager sign-off by working day 5.
    Wiki search chokes on accents -> grep /srv/wiki. certbot 60d; verify mail-host copy hook.
""")
OPERATIONS_RUSSIAN = entries("""
    Выкладка идёт через GitHub Actions; для staging нужен VPN, из форка не работает.
    База клиентов: Postgres 15 на db2.internal, порт 5433, для чтения роль analyst.
    Днём nginx не перезапускать, только reload. В Discord сбои идут в #ops-alerts, сводки в #daily.
    Парсер блокируют после 200 запросов: пауза три секунды и смена прокси.
    Для Whisper брать модель medium, для large не хватает памяти GPU.
    В отчёте о расходах нужны центр затрат и подпись руководителя до пятого рабочего дня.
    Поиск по вики ломается на диакритике, искать в /srv/wiki. Поля API менять с согласия Прии.
    Сертификаты обновляет certbot раз в 60 дней, копирование на почтовый сервер часто падает.
""")
OPERATIONS_JAPANESE = entries("""
    デプロイは GitHub Actions。ステージングは VPN が必要で、フォークからは失敗する。
    顧客データベースは db2.internal:5433 の Postgres 15。参照は analyst ロール。
    営業時間中は nginx を再起動しない。Discord の障害は #ops-alerts、日報は #daily。
    スクレイパーは 200 件で遮断されるので三秒待つ。Whisper は medium を使う。
    経費精算は第五営業日までに上司の承認が必要。ウィキは /srv/wiki を検索する。
    API の変更は Priya に確認。証明書は certbot が 60 日ごとに更新する。
""")
OPERATIONS_OTHER = entries("""
    The GitHub token for the docs repository expires in June and has to be renewed by the user.
    Discord voice messages arrive as OGG files; convert them with ffmpeg before sending them on.
    The user is comparing two standing desks and wants a reminder when either goes on sale.
""")
SHOP = entries("""
    用户经营一家烘焙工作室，主要通过小红书和微信接单。
    蛋糕订单至少提前三天预订，定金为总价的一半。
    奶油只用安佳动物奶油，供应商老陈每周二送货。
    顾客王女士的孩子对鸡蛋过敏，下单时务必确认配方。
    文案风格要温暖自然，避免夸张的营销词汇。
    记账表格放在 ~/shop/账本.xlsx，每月最后一天对账。
    烤箱实际温度比显示高十度，配方温度需要下调。
    春节期间停止接单，正月初八恢复营业。
""")
SHOP_TIDIED = entries("""
    烘焙工作室，小红书/微信接单；蛋糕提前3天订，定金50%；春节停单，初八恢复。
    安佳奶油，老陈周二送。烤箱偏高10度，需调低。
    王女士孩子鸡蛋过敏！文案：温暖、不夸张。月末对账：~/shop/账本.xlsx。
""")
SHOP_ENGLISH = entries("""
    Runs a baking studio, taking orders on Xiaohongshu and WeChat. Closed over Spring Festival.
    Cakes need three days' notice and half as a deposit. Anchor cream comes from Chen on Tuesdays.
    Ms Wang's child is allergic to eggs. Copy should be warm, never hyped.
    The ledger in ~/shop is reconciled at month end. The oven runs ten degrees hot.
""")
SHOP_OTHER = entries("""
    用户想在微信里收到每天的天气预报。
    语音识别需要先安装依赖，否则会报错。
    用户最近在看二手车，预算十万以内。
""")
CLUB = entries("""
    Die Nutzerin ist Kassenwartin eines Rudervereins in Mainz.
    Mitgliedsbeiträge werden jeweils im Februar per Lastschrift eingezogen.
    Spendenquittungen darf nur der Vorsitzende unterschreiben.
    Das Bootshaus ist bei Hochwasser über vier Meter gesperrt.
    Protokolle sollen sachlich und höchstens zwei Seiten lang sein.
    Die Versicherung der Boote läuft Ende September aus.
""")
CLUB_TIDIED = entries("""
    Ruderverein Mainz, führt die Kasse. Beiträge: Lastschrift im Februar. Spendenquittung: Unterschrift Vorsitz.
    Bootshaus zu ab 4 m Hochwasser; Bootsversicherung endet im September.
    Protokoll: sachlich, max. 2 Seiten.
""")

# These steps were written after the rules were fixed, to see how well the rules carry over. Two rules
# were adjusted for them, so they now guard against regressions and measure nothing.
LATER = {
    "operations in shorthand": Step("tidy-up", OPERATIONS, OPERATIONS_TIDIED),
    "operations spelled out": Step("tidy-up", OPERATIONS_TIDIED, OPERATIONS),
    "operations into Russian": Step("tidy-up", OPERATIONS, OPERATIONS_RUSSIAN),
    "operations into Japanese": Step("tidy-up", OPERATIONS, OPERATIONS_JAPANESE),
    "Russian into Japanese": Step("tidy-up", OPERATIONS_RUSSIAN, OPERATIONS_JAPANESE),
    "half into Russian": Step("tidy-up", OPERATIONS, OPERATIONS_RUSSIAN[:3] + OPERATIONS[4:]),
    "shop tidied": Step("tidy-up", SHOP, SHOP_TIDIED),
    "shop as one entry tidied": Step("tidy-up", ["\n".join(SHOP)], ["\n".join(SHOP_TIDIED)]),
    "shop into English": Step("tidy-up", SHOP, SHOP_ENGLISH),
    "club tidied": Step("tidy-up", CLUB, CLUB_TIDIED),
    "shop moved to the soul": Step("tidy-up", SHOP, SHOP[:2], ("\n".join(SHOP[2:]),)),
    "operations overwritten": Step("loss", OPERATIONS, OPERATIONS_OTHER + OPERATIONS[3:]),
    "operations tidied and cut": Step("loss", OPERATIONS, OPERATIONS_TIDIED[:4] + OPERATIONS_OTHER),
    "operations lose two in a tidy-up": Step("loss", OPERATIONS, OPERATIONS_TIDIED[:5]),
    "operations from another home": Step("loss", OPERATIONS, ENGLISH_TIDIED),
    "operations as one entry overwritten": Step(
        "loss", ["\n".join(OPERATIONS)], [" ".join(ENGLISH)]
    ),
    "Russian operations cut": Step(
        "loss", OPERATIONS_RUSSIAN, OPERATIONS_RUSSIAN[:4] + RUSSIAN[:3]
    ),
    "Japanese operations replaced": Step("loss", OPERATIONS_JAPANESE, JAPANESE),
    "shop overwritten": Step("loss", SHOP, SHOP[:2] + SHOP_OTHER + SHOP[5:]),
    "shop tidied and cut": Step("loss", SHOP, SHOP_TIDIED[:2] + SHOP_OTHER),
    "shop replaced by English notes": Step("loss", SHOP, OPERATIONS_OTHER),
    "club overwritten": Step("loss", CLUB, CLUB[:2] + GERMAN[:4]),
    "a long rule removed": Step("meant", OPERATIONS[:4], OPERATIONS[1:4]),
    "a shop rule swapped": Step("meant", SHOP, SHOP[:7] + SHOP_OTHER[:1]),
    "two swapped": Step("meant", OPERATIONS, OPERATIONS[2:] + OPERATIONS_OTHER[:2]),
}
